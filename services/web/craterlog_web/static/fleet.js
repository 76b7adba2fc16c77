// A fleet page that is left open stays current, except while its reader is using it.
"use strict";

const FRESH_FOR_MS = 20_000;
let touchedAt = Date.now();

for (const event of ["keydown", "pointerdown", "scroll"]) {
  addEventListener(event, () => (touchedAt = Date.now()));
}

setInterval(() => {
  const inUse = document.activeElement.matches("input") || !getSelection().isCollapsed;
  if (document.hidden || inUse || Date.now() - touchedAt < FRESH_FOR_MS) return;
  touchedAt = Date.now();
  location.reload();
}, 1000);
