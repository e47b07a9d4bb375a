import { $, act, call, element, walk } from "/shared.js";

const SCALE = [1, 2, 3, 4, 5];
const sides = [...document.querySelectorAll("fieldset")];
let ratings = [];

function mark(shown) {
  sides.forEach((side, index) => {
    side.classList.toggle("current", index === (ratings[0] ? 1 : 0));
    side.querySelectorAll("button").forEach((button, at) => button.setAttribute("aria-pressed", shown[index] === SCALE[at]));
  });
}

function show(item) {
  sides.forEach((side, index) => (side.querySelector("p").textContent = item.captions[index]));
  ratings = [];
  mark(item.ratings ?? []);
  $("summary").hidden = true;
}

async function give(index, rating) {
  ratings[index] = rating;
  mark(ratings);
  if (ratings[0] && ratings[1] && (await save({ ratings })).next === null) await summarise();
}

function bars(model, total) {
  const figure = element("figure");
  figure.append(element("h3", `${model.name}: mean ${model.mean.toFixed(2)}`));
  model.counts.forEach((count, at) => {
    const row = element("div", "", "bar");
    const bar = Object.assign(element("progress"), { value: count, max: total });
    row.append(element("span", SCALE[at]), bar, element("span", `${Math.round((100 * count) / total)}%`, "quiet"));
    figure.append(row);
  });
  return figure;
}

async function summarise() {
  const { count, models, gain } = await call("/api/rate/summary");
  if (count === 0) throw new Error("Nothing is rated yet.");
  const signed = (number) => (number < 0 ? "" : "+") + number.toFixed(2);
  const interval = `95% interval ${signed(gain.low)} to ${signed(gain.high)}`;
  const lead = `${models[1].name} against ${models[0].name}: ${signed(gain.mean)}`;
  $("verdict").textContent = `${lead}, on ${count} photos (${interval}).`;
  $("models").replaceChildren(...models.map((model) => bars(model, count)));
  $("summary").hidden = false;
  $("summary").scrollIntoView();
}

const save = walk("/api/rate", show, { s: "reveal" });
$("reveal").onclick = () => act(summarise);
sides.forEach((side, index) => {
  const button = (rating) => Object.assign(element("button", rating), { onclick: () => act(() => give(index, rating)) });
  side.querySelector(".row").append(...SCALE.map(button));
});
addEventListener("keydown", (event) => {
  const isPlain = !(event.ctrlKey || event.metaKey || event.altKey || event.repeat || $("work").hidden);
  if (isPlain && SCALE.includes(Number(event.key))) act(() => give(ratings[0] ? 1 : 0, Number(event.key)));
});
