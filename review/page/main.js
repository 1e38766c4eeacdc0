// Starts the page, and ties its keys and buttons to what they do.
import * as actions from "./actions.js";
import { $, element, showAlert } from "./dom.js";
import { beginDraft, cancelDraft, hasDraft, nudgeDraft, rotateDraft, startDraft } from "./draft.js";
import { focusFilter, setFilters, startFilters } from "./filters.js";
import * as grid from "./grid.js";
import { pickNeighbour, startPhoto } from "./photo.js";
import { get, post } from "./server.js";
import { classNames, on, receive, state } from "./state.js";
import { openSteps, startSteps } from "./steps.js";
import { colored } from "./tile.js";
import { selectTrack, viewTrack } from "./track.js";

// In the order of the keyboard.
const CLASS_KEYS = "1234567890";
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const isEnlarged = () => document.body.classList.contains("enlarged");

function enlarge(enlarged = !isEnlarged()) {
  document.body.classList.toggle("enlarged", enlarged);
  $("enlarge-name").textContent = enlarged ? "Back" : "Enlarge";
  $("open-photo").textContent = enlarged ? "Faces" : "Photo";
  if (!enlarged) cancelDraft();
  grid.focusGrid();
}

function addFace() {
  beginDraft();
  if (hasDraft()) enlarge(true);
}

function escape() {
  if (hasDraft()) return cancelDraft();
  if (isEnlarged()) return enlarge(false);
  grid.moveTo();
}

function askForClass() {
  $("class-name").value = "";
  $("class-dialog").showModal();
}

const KEYS = {
  enter: actions.confirm, x: actions.reject, backspace: actions.clear, delete: actions.clear, c: actions.confirmPage,
  l: askForClass, a: grid.selectPage, n: grid.nextPage, pagedown: grid.nextPage, p: grid.previousPage,
  pageup: grid.previousPage, home: () => grid.moveTo(0), end: () => grid.moveTo(Infinity), " ": enlarge, d: addFace,
  ",": () => pickNeighbour(-1), ".": () => pickNeighbour(1), f: () => focusFilter("reviewed"),
  "/": () => focusFilter("path"), t: openSteps, "?": () => $("help").showModal(), escape, v: viewTrack,
  s: selectTrack,
};
// While a box is being drawn, no key may act on the face beside it.
const DRAFT_KEYS = { r: rotateDraft, l: askForClass, z: cancelDraft, backspace: cancelDraft, escape };

/** What the key does here, if anything. */
function commandOf(event) {
  const key = event.key.toLowerCase();
  const { target, shiftKey } = event;
  if (document.querySelector("dialog[open]") || event.altKey) return;
  if ($("filters").contains(target)) return key === "escape" || key === "enter" ? grid.focusGrid : undefined;
  if (target.matches("button") && (key === "enter" || key === " ")) return;
  if ((event.ctrlKey || event.metaKey) && key !== "z" && key !== "a") return;
  if (event.key in ARROWS) {
    const [across, down] = ARROWS[event.key];
    if (hasDraft()) return () => nudgeDraft(across, down, shiftKey);
    return () => grid.move(across + down * grid.columns(), shiftKey);
  }
  // A key that is held down must not label faces that nobody has looked at.
  if (event.repeat) return () => {};
  const commands = hasDraft() ? DRAFT_KEYS : { ...KEYS, z: shiftKey ? actions.redo : actions.undo };
  if (Object.hasOwn(commands, key)) return commands[key];
  // Some layouts have their digits on shifted keys.
  const digit = event.code.match(/^Digit(\d)$/)?.[1] ?? key;
  const label = digit.length === 1 ? classNames()[CLASS_KEYS.indexOf(digit)] : undefined;
  return label === undefined ? undefined : () => actions.relabel(label);
}

function drawClasses() {
  const names = classNames();
  if ($("class-names").children.length === names.length) return;
  $("class-names").replaceChildren(...names.map((value) => element("option", { value })));
  const button = (name, place) => {
    const content = [element("kbd", {}, CLASS_KEYS[place]), element("span", {}, name)];
    return colored(element("button", { onclick: () => actions.relabel(name) }, ...content), name);
  };
  $("classes").replaceChildren(...names.slice(0, CLASS_KEYS.length).map(button));
}

function startControls() {
  const unlessDrafting = (action) => () => hasDraft() || action();
  const buttons = {
    confirm: unlessDrafting(actions.confirm), reject: unlessDrafting(actions.reject), undo: actions.undo,
    "confirm-page": actions.confirmPage, "open-class": askForClass, draw: addFace, enlarge, "open-photo": enlarge,
    "open-help": KEYS["?"], "reset-filters": () => setFilters({ reviewed: "" }),
  };
  for (const [id, action] of Object.entries(buttons)) $(id).onclick = () => action();
  $("class-form").onsubmit = (event) => {
    event.preventDefault();
    $("class-dialog").close();
    actions.relabel($("class-name").value.trim());
  };
  for (const dialog of document.querySelectorAll("dialog")) {
    dialog.querySelector("[data-closes]").onclick = () => dialog.close();
    dialog.addEventListener("close", grid.focusGrid);
  }
  // After a click on a button, Enter should confirm a face, and not press that button again.
  addEventListener("click", ({ target, detail }) => {
    if (detail > 0 && target.closest("button") && !document.querySelector("dialog[open]")) grid.focusGrid();
  });
  addEventListener("keydown", (event) => {
    const command = commandOf(event);
    if (!command) return;
    event.preventDefault();
    command();
  });
}

let warningsShown = 0;

function showWarnings() {
  const { warnings } = state.progress;
  for (const warning of warnings.slice(warningsShown)) showAlert(warning, "warning");
  warningsShown = warnings.length;
}

try {
  const [source, message] = await Promise.all([get("source"), post("refresh", { faces: [] })]);
  state.source = source;
  on("progress", drawClasses);
  on("progress", showWarnings);
  receive(message);
  $("title").textContent = source.name;
  document.title = `${source.name} · swaflow review`;
  if (source.isDataSet) $("reject-name").textContent = "Leave out";
  grid.startGrid(() => enlarge(true));
  startPhoto();
  startDraft();
  actions.startActions();
  startSteps();
  startControls();
  startFilters(grid.firstPage, grid.focusGrid);
} catch (error) {
  showAlert(error.message);
}
