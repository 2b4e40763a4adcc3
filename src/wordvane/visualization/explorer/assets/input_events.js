// Helpers for click, keyboard and input method (IME) events.
const CLICK_TOLERANCE_PIXELS = 6;
const DOUBLE_CLICK_INTERVAL_MS = 400;
const IME_KEY_CODE = 229;
let lastPointerClick = null;

// Records `event`, and returns whether it is the second click of a double click. Callers ignore
// that click, because the first one has already changed what is under the pointer.
// Some pointers do not count clicks in `event.detail`. For a keyboard click it is 0.
function detectSecondClick(event) {
  const previous = lastPointerClick;
  lastPointerClick = event.detail ? event : null;
  if (!previous || !lastPointerClick) return false;
  const distance = Math.hypot(event.clientX - previous.clientX, event.clientY - previous.clientY);
  const elapsedMs = event.timeStamp - previous.timeStamp;
  return event.detail > 1 || (distance < CLICK_TOLERANCE_PIXELS && elapsedMs < DOUBLE_CLICK_INTERVAL_MS);
}

function setClickListener(button, listener) {
  // Moving the focus would end an IME composition, which replaces the button before its click.
  button.onmousedown = (event) => event.preventDefault();
  button.onclick = (event) => {
    if (!detectSecondClick(event)) listener();
  };
}

// Calls `listener(isComposing)` whenever the text of `input` changes or an IME composition ends.
function addTypingListener(input, listener) {
  input.addEventListener("input", (event) => listener(Boolean(event.isComposing)));
  input.addEventListener("compositionend", () => listener(false));
}

// Keys pressed during an IME composition belong to the IME, and modified keys to the browser.
function shouldHandleKey(event) {
  const isComposing = event.isComposing || event.keyCode === IME_KEY_CODE;
  return !(isComposing || event.ctrlKey || event.metaKey || event.altKey);
}
