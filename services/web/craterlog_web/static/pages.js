// Keys, copying and scrolling. Every page reads and links without this file.
"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];

function reveal(line) {
  line.closest("details")?.setAttribute("open", "");
  const { top, bottom } = line.getBoundingClientRect();
  // A diagnostic goes on below its first line, so that line belongs in the upper half.
  if (top < 60 || bottom > innerHeight * 0.6) scrollBy(0, top - innerHeight * 0.3);
}

function linkedLine() {
  return /^#L\d+$/.test(location.hash) && document.getElementById(location.hash.slice(1));
}

function openLog(log) {
  const line = linkedLine() || document.getElementById(log.dataset.opensAt);
  // After Back or a reload, the browser returns to where the reader was.
  const isFresh = performance.getEntriesByType("navigation")[0]?.type === "navigate";
  if (line && isFresh) reveal(line);
}

function nextEvidence() {
  const lines = all(".evidence");
  const line = lines[(lines.indexOf(linkedLine()) + 1) % lines.length];
  if (line) location.replace(`#${line.id}`);
}

function toggleFolds(button) {
  const unfold = button.textContent === "Unfold all";
  for (const fold of all("#log details")) fold.open = unfold;
  button.textContent = unfold ? "Fold all" : "Unfold all";
}

function moveFocus(step) {
  const rows = all("[data-row]");
  rows[Math.max(rows.indexOf(document.activeElement) + step, 0)]?.focus();
}

async function copy(button) {
  const source = button.parentElement.querySelector(button.dataset.copy);
  const label = (button.dataset.label ??= button.textContent);
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    // Over plain HTTP, only loopback gets the clipboard.
    getSelection().selectAllChildren(source);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
  setTimeout(() => (button.textContent = label), 1500);
}

const KEYS = {
  "/": () => document.querySelector("input[name=q]")?.select(),
  j: () => moveFocus(1),
  k: () => moveFocus(-1),
  e: nextEvidence,
};

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const control = all("[data-key]").find((element) => element.dataset.key === event.key);
  const action = control ? () => control.click() : KEYS[event.key];
  if (!action) return;
  event.preventDefault();
  action();
});

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-copy]")) copy(target);
  if (target.matches("#unfold")) toggleFolds(target);
});

all("#log").forEach(openLog);
