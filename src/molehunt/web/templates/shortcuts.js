// A key activates the control with that data-key: in the current row of the queue, or else on the page.
// Any key may be the first letter of a sentence. So on a page with a note, a verdict's key needs Enter to confirm it, and
// other keys that submit a form or leave a case act only after SHORTCUT_DELAY_MS without another key.
// Typed text goes into the case's note, or is ignored on a page without one.
const SHORTCUT_DELAY_MS = 600;
const TYPING_TIMEOUT_MS = 2000;
const noteField = document.querySelector("#note");
const confirmationHint = document.querySelector(".confirmation-hint");
let pendingShortcut = null;
let lastTypingTime = -Infinity;

const findControl = (key) =>
  [...document.querySelectorAll("[data-key]")].find(
    (element) => element.dataset.key === key && [null, getCurrentRow()].includes(element.closest(".cases li")),
  );

function scheduleShortcut(key, control) {
  const needsConfirmation = control.matches(".verdict button");
  const timer = needsConfirmation ? null : setTimeout(runShortcut, SHORTCUT_DELAY_MS);
  pendingShortcut = { key, control, timer, needsConfirmation };
  control.classList.add("pending");
  if (needsConfirmation) confirmationHint.textContent = `Press Enter for ${control.value}, or Esc to cancel.`;
}

function runShortcut() {
  const { control } = pendingShortcut;
  cancelShortcut();
  control.click();
}

// Returns the key of the cancelled shortcut, or "".
function cancelShortcut() {
  if (!pendingShortcut) return "";
  const { key, control, timer } = pendingShortcut;
  pendingShortcut = null;
  clearTimeout(timer);
  control.classList.remove("pending");
  confirmationHint?.replaceChildren();
  return key;
}

function handleTyping(text) {
  if (!noteField) {
    lastTypingTime = performance.now();
    return;
  }
  noteField.focus();
  noteField.setRangeText(text, noteField.value.length, noteField.value.length, "end");
  noteField.dispatchEvent(new Event("input"));
}

document.addEventListener("pointerdown", cancelShortcut);
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.key === "Shift") return;
  if (event.target.matches("input, textarea, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const isTyping = performance.now() - lastTypingTime < TYPING_TIMEOUT_MS;
  const step = { j: 1, k: -1 }[event.key];
  // Key auto-repeat must not submit a verdict on one case after another.
  if (event.repeat && !(step && rows.length)) return;
  if (event.key === "Enter" && pendingShortcut?.needsConfirmation) {
    event.preventDefault();
    runShortcut();
    return;
  }
  const cancelledKey = cancelShortcut();
  if (event.key.length !== 1 || (event.key === " " && !cancelledKey && !isTyping)) return;
  event.preventDefault();
  const control = findControl(event.key);
  if (step && cancelledKey === event.key) control.click();
  else if (cancelledKey || isTyping) handleTyping(cancelledKey + event.key);
  else if (step && rows.length) focusRow(rows[rows.indexOf(getCurrentRow()) + step]);
  else if (!control) handleTyping(event.key);
  else if (control === noteField) control.focus();
  else if (noteField || control.matches("button") || rows.length) scheduleShortcut(event.key, control);
  else control.click();
});
