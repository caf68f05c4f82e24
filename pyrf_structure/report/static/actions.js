// What the reader's choices, the browser's history and the printer do to the state.
"use strict";

// Not on "change": that comes as the pointer goes down elsewhere, and would move its target away.
document.addEventListener("input", ({ target }) => {
  const key = target.dataset.state;
  if (key === "tree" || key === "other") {
    const typed = target.value.replace(/[\s,]/g, "").replace(/^0+(?=\d)/, "");
    update({ [key]: typed, [`${key}Node`]: "0" });
  } else if (key) update({ [key]: target.value });
});

document.addEventListener("click", ({ target }) => {
  const { variable, tree, copy } = target.closest("[data-variable], [data-tree], [data-copy]")?.dataset ?? {};
  if (variable) update({ variable });
  if (tree) update({ tree, treeNode: "0", other: "" });
  if (copy) copyCode(byId(copy), target.nextElementSibling);
});

async function copyCode(code, notice) {
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    notice.textContent = "Copied.";
  } catch {
    notice.textContent = "The browser refused; the code is selected for you to copy.";
  }
}

// A jump within the page keeps the reader's choices, also when Back undoes it.
addEventListener("popstate", () => update({}));
addEventListener("pageshow", () => update({}));
addEventListener("beforeprint", () => all("details.printed").forEach((one) => (one.open = true)));

restore();
document.body.dataset.ready = "";
