import { $, act, walk } from "/shared.js";

const PROPOSALS = { keep: "keep it", replace: "replace it with", drop: "drop it" };
let item;

function show(line) {
  item = line;
  $("original").textContent = line.original;
  $("score").textContent = line.score.toFixed(1);
  $("score").classList.toggle("bad", line.score < 0);
  $("proposal").textContent = `${line.reviewed ? "You chose to" : "limn would"} ${PROPOSALS[line.action]}`;
  $("caption").value = $("caption").dataset.shown = line.caption ?? "";
  $("caption").blur();
}

// A text area rewrites line breaks, so an untouched caption is sent as it came.
function written() {
  return $("caption").value === $("caption").dataset.shown.replace(/\r\n?/g, "\n") ? item.caption : $("caption").value;
}

const save = walk("/api/review", show, { Enter: "accept", e: "edit", k: "keep", d: "discard" });
$("accept").onclick = () => act(() => save({ caption: written() }));
$("keep").onclick = () => act(() => save({ caption: item.original }));
$("discard").onclick = () => act(() => save({ caption: null }));
$("edit").onclick = () =>
  act(() => {
    $("caption").value ||= item.original;
    $("caption").focus();
  });
$("caption").onkeydown = (event) => {
  if (event.key === "Escape") show(item);
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    $("accept").click();
  }
};
