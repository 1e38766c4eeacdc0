// A track is one face's frames in a video.
import { counted, element, showAlert, toast } from "./dom.js";
import { showTrack } from "./filters.js";
import { get } from "./server.js";
import { currentFace, receive, select, state } from "./state.js";

function withTrack(action) {
  const face = currentFace();
  return face?.track === undefined ? toast("This face is not in a video's track.") : action(face);
}

/** Fills the grid with the current face's track, in order of time. */
export const viewTrack = () => withTrack(showTrack);

/** Selects all of it, on this page and beyond, so that the next key decides on every frame. */
export function selectTrack() {
  withTrack(async ({ id, track }) => {
    try {
      const { faces } = await get(`track/${id}`);
      if (state.current !== id) return;
      receive({ faces: faces.filter((face) => !state.faces.has(face.id)) });
      select(id, faces.map((face) => face.id));
      toast(`Selected ${counted(faces.length, "face")} of track ${track}.`);
    } catch (error) {
      showAlert(error.message);
    }
  });
}

export function trackControls(face) {
  const button = (name, key, onclick) => element("button", { onclick }, name, element("kbd", {}, key));
  const buttons = [button("View", "V", viewTrack), button("Select all", "S", selectTrack)];
  return element("p", { className: "track" }, `Track ${face.track}`, ...buttons);
}
