// The bar of filters. Its values are kept in the address, so that reloading the page keeps them.
import { $, element, number } from "./dom.js";
import { classNames, on, state } from "./state.js";
import { statusName } from "./tile.js";

const TYPING_MILLISECONDS = 200;
const DEFAULTS = { reviewed: "no", show: "show=faces", label: "", confidence: "", order: "suggested", path: "" };
// The value of each of these is itself a part of the query.
const COMPOUND = ["show", "confidence"];

const controls = $("filters").elements;
let onChange;
/** The option of the track that was last asked for. */
let trackOption;

function setOptions(select, options) {
  const key = JSON.stringify(options);
  if (select.dataset.key === key) return;
  select.dataset.key = key;
  const value = select.value;
  select.replaceChildren(...options.map(([value, text]) => element("option", { value }, text)));
  setValue(select, value);
}

function setValue(control, value) {
  control.value = value;
  if (control.selectedIndex === -1) control.value = DEFAULTS[control.name];
}

function showOptions() {
  const { isDataSet, statuses, likelyWrong, nearCopies } = state.source;
  const option = (value, name, count) => [value, `${name[0].toUpperCase()}${name.slice(1)} (${number(count)})`];
  const options = [option("show=faces", isDataSet ? "all images" : "labelled faces", statuses.ok)];
  if (isDataSet) {
    options.push(option("show=likely_wrong", "likely wrong labels", likelyWrong));
    options.push(option("show=near_copies", "near copies across splits", nearCopies));
  }
  const others = Object.entries(statuses).filter(([status]) => status !== "ok");
  for (const [status, count] of others) {
    options.push(option(`show=status&status=${encodeURIComponent(status)}`, statusName(status), count));
  }
  if (others.length > 0) options.push(["show=everything", "Every row"]);
  if (trackOption) options.push(trackOption);
  const { comparison } = state.progress;
  if (comparison) {
    options.push(option("show=differences", "the models differ", comparison.differing));
    for (const { from, to, key, count } of comparison.differences) {
      options.push([`show=differences&difference=${key}`, `${from} → ${to} (${number(count)})`]);
    }
  }
  return options;
}

function drawOptions() {
  setOptions(controls.show, showOptions());
  setOptions(controls.label, [["", "Any class"], ...classNames().map((name) => [name, name])]);
}

function changed() {
  const values = new URLSearchParams();
  for (const [name, usual] of Object.entries(DEFAULTS)) {
    controls[name].classList.toggle("changed", controls[name].value !== usual);
    if (controls[name].value !== usual) values.set(name, controls[name].value);
  }
  history.replaceState(null, "", `#${values}`);
  onChange();
  $("filters").ariaBusy = "false";
}

/** Those that are not given go back to their defaults. */
export function setFilters(values) {
  for (const [name, usual] of Object.entries(DEFAULTS)) setValue(controls[name], values[name] ?? usual);
  changed();
}

export function showTrack(face) {
  trackOption = [`show=track&face=${face.id}`, `Track ${face.track}`];
  drawOptions();
  setFilters({ show: trackOption[0], reviewed: "", order: "path" });
}

export function filterQuery() {
  const part = ({ name, value }) => (COMPOUND.includes(name) ? value : `${name}=${encodeURIComponent(value)}`);
  return [...controls].filter(({ value }) => value !== "").map(part).join("&");
}

export const showsOnlyUnreviewed = () => controls.reviewed.value === "no";
export const focusFilter = (name) => controls[name].focus();

/** `listener` is called now, and after each change. `leave` gives the keyboard back to the faces. */
export function startFilters(listener, leave) {
  onChange = listener;
  if (state.source.isDataSet) controls.order.options[0].text = "Likely wrong first, then copies";
  $("folders").append(...state.source.folders.map((value) => element("option", { value })));
  drawOptions();
  on("progress", drawOptions);

  let typing;
  let usesPointer = false;
  $("filters").addEventListener("pointerdown", () => (usesPointer = true));
  $("filters").addEventListener("keydown", () => (usesPointer = false));
  $("filters").onsubmit = (event) => event.preventDefault();
  $("filters").oninput = ({ target }) => {
    clearTimeout(typing);
    if (target === controls.path) {
      // Until the faces have changed, no key may label them.
      $("filters").ariaBusy = "true";
      typing = setTimeout(changed, TYPING_MILLISECONDS);
      return;
    }
    changed();
    // Otherwise the next key would change the filter, and not the label.
    if (usesPointer) leave();
  };

  const isComparing = Boolean(state.progress.comparison);
  const start = isComparing ? { show: "show=differences", reviewed: "" } : {};
  setFilters(location.hash.length > 1 ? Object.fromEntries(new URLSearchParams(location.hash.slice(1))) : start);
}
