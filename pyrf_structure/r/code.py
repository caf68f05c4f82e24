"""R code in a saved object as text, so that it can be recognised or named. It is never run."""

from pyrf_structure.r.values import RValue


def split_call(call: RValue) -> tuple[str, list[tuple[str | None, RValue]]]:
    """The name of the function that is called, and its arguments with their names."""
    (_, function), *arguments = call.cells()
    return as_text(function), arguments


def left_side(formula: RValue) -> RValue:
    """Of a formula that is written out; nothing for any other code."""
    parts = [part for _, part in formula.cells()]
    return parts[1] if len(parts) == 3 and parts[0].symbol() == "~" else RValue()


def as_text(code: RValue) -> str:
    """Every call in one form, such as ``+(a, log(b))``, whatever its layout in the source."""
    if code.kind == "LANG":
        function, arguments = split_call(code)
        texts = [(f"{name}=" if name else "") + as_text(value) for name, value in arguments]
        return f"{function}({', '.join(texts)})"
    if code.kind == "STR":
        return " ".join(map(repr, code.texts()))
    if len(numbers := code.numbers().ravel()):
        return " ".join(f"{number:g}" for number in numbers)
    return code.symbol() or code.kind


def as_written(code: RValue) -> str:
    """For people: with operators between their operands, and without packages' names."""
    if code.kind != "LANG":
        return as_text(code)
    function, arguments = split_call(code)
    texts = [(f"{name} = " if name else "") + as_written(value) for name, value in arguments]
    if function == "::":
        return texts[1]
    if function == "$":
        return "$".join(texts)
    if len(texts) == 2 and not any(map(str.isalpha, function.replace("%in%", "%"))):
        return f" {function} ".join(texts)
    return f"{as_written(code.cells()[0][1]).strip('(')}({', '.join(texts)})"


def statements(function: RValue) -> list[str]:
    """The statements of a function's body."""
    body = function.body()
    if body.kind == "LANG" and split_call(body)[0] == "{":
        return [as_text(statement) for _, statement in split_call(body)[1]]
    return [as_text(body)]
