// The current face's photo with its boxes, and what the model made of the face.
import { $, element, percent } from "./dom.js";
import { get, getPhoto } from "./server.js";
import { currentFace, on, receive, select, state } from "./state.js";
import { className, colored, makeTile, nameOf, rejectedName } from "./tile.js";
import { trackControls } from "./track.js";

/** What is on show: its key, its size, and the ids of the faces in it or, in a data set, of its near copies. */
let shown = { key: null, neighbours: [] };
let isFetching = false;
/** The face that was last picked in the photo, and not in the grid. */
let picked = null;

const keyOf = (face) => (face.hasPhoto ? `photo ${face.photo}` : `face ${face.id}`);
const isCurrent = () => state.current !== null && shown.key === keyOf(currentFace());
const neighbours = () => shown.neighbours.map((id) => state.faces.get(id)).filter((face) => face.listed);

/** Null while the current face has no photo on show. */
export const photoSize = () => (isCurrent() && currentFace().hasPhoto && shown.url ? shown : null);
export const wasPickedInPhoto = () => picked === state.current;

export function pick(id) {
  picked = id;
  select(id);
}

export function pickNeighbour(steps) {
  const ids = neighbours().map(({ id }) => id);
  if (isCurrent() && ids.length > 0) pick(ids.at((ids.indexOf(state.current) + steps) % ids.length));
}

export function place(box, [x, y, width, height]) {
  const of = (length, whole) => `${(100 * length) / whole}%`;
  Object.assign(box.style, {
    left: of(x, shown.width), top: of(y, shown.height), width: of(width, shown.width), height: of(height, shown.height),
  });
}

function boxOf(face) {
  const box = element("div", { className: "box" }, element("span", {}, nameOf(face)));
  box.dataset.id = face.id;
  box.classList.toggle("current", face.id === state.current);
  box.classList.toggle("unlabelled", face.label === null);
  box.classList.toggle("reviewed", face.verdict !== "unreviewed");
  box.classList.toggle("rejected", face.verdict === "rejected");
  place(box, face.box);
  return box;
}

function verdictOn(face) {
  const whose = state.source.isDataSet ? "Labelled in the data as " : "Model-labelled as ";
  if (face.verdict === "rejected") return [`You marked this as ${rejectedName()}.`];
  if (face.verdict === "confirmed") return ["You confirmed ", className(face.label)];
  if (face.verdict === "corrected") return ["You changed ", className(face.given), " to ", className(face.label)];
  if (face.verdict === "added") return ["You labelled this as ", className(face.label)];
  if (face.label !== null) return [whose, className(face.label)];
  if (face.status === "no_face") return ["No face was found. Drag on the photo to add one."];
  return [face.error || (face.status === "too_small" ? "Too small for the model, but you can label it." : "No label.")];
}

function guessOf({ label, probability }) {
  const bar = colored(element("span", { className: "bar" }), label);
  bar.style.width = percent(probability);
  return element("div", { className: "guess" }, className(label), bar, element("span", {}, percent(probability)));
}

function drawDetails(face) {
  const parts = [element("p", {}, ...verdictOn(face)), ...face.guesses.map(guessOf)];
  if (face.track !== undefined) parts.splice(1, 0, trackControls(face));
  if (face.other) {
    const { label, probability } = face.other;
    const { name } = state.progress.comparison;
    parts.push(element("p", {}, `In ${name}: `, className(label), ` ${percent(probability)}`));
  }
  $("details").replaceChildren(...parts, element("p", { className: "path" }, face.path));
}

function draw() {
  const face = currentFace();
  $("photo-name").textContent = face?.path.split("/").at(-1) ?? "";
  $("draw").hidden = state.source.isDataSet;
  $("draw").disabled = !photoSize();
  $("frame").hidden = !face || !shown.url;
  $("frame").classList.toggle("loading", !isCurrent());
  $("photo-error").textContent = isCurrent() ? (shown.error ?? "") : "";
  if (!face) {
    for (const id of ["details", "copies"]) $(id).replaceChildren();
    return;
  }
  drawDetails(face);
  if (!isCurrent()) return fetchPhoto();
  $("frame").classList.toggle("stored", !face.hasPhoto);
  $("boxes").replaceChildren(...(photoSize() ? neighbours().filter(({ box }) => box).map(boxOf) : []));
  $("copies").replaceChildren(...(face.copies ? neighbours().map((copy) => makeTile(copy, true)) : []));
}

/** One request is under way at a time, so the photos that a held key passes over are never read. */
async function fetchPhoto() {
  if (isFetching) return;
  isFetching = true;
  const face = currentFace();
  const next = { key: keyOf(face), neighbours: [] };
  try {
    const message = await get(`neighbours/${face.id}`);
    next.neighbours = message.faces.map(({ id }) => id);
    // The grid's faces may have been changed while this message was on its way.
    receive({ faces: message.faces.filter(({ id }) => !state.faces.has(id)) });
    Object.assign(next, await getPhoto(face));
  } catch (error) {
    next.error = error.message;
  }
  URL.revokeObjectURL(shown.url ?? "");
  shown = next;
  if (shown.url) {
    $("photo").src = shown.url;
    $("frame").style.setProperty("--ratio", shown.width / shown.height);
  }
  isFetching = false;
  draw();
}

export function startPhoto() {
  on("selection", () => {
    if (!wasPickedInPhoto()) picked = null;
    draw();
  });
  on("faces", (faces) => {
    const drawn = faces.filter((face) => face.hasPhoto && keyOf(face) === shown.key);
    shown.neighbours = [...new Set([...shown.neighbours, ...drawn.map(({ id }) => id)])];
    draw();
  });
  $("copies").onclick = ({ target }) => target.closest(".tile") && pick(Number(target.closest(".tile").dataset.id));
}
