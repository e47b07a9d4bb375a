export const $ = (id) => document.getElementById(id);

export function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

export async function call(path, options) {
  const response = await fetch(path, options);
  const body = await response.json().catch(() => ({}));
  if (!response.ok) throw Object.assign(new Error(body.error ?? response.statusText), { status: response.status });
  return body;
}

let last = Promise.resolve();

// Actions run one after another, so that a key typed ahead acts on the item that it was meant for.
export function act(action) {
  last = last.then(action).then(
    () => ($("problem").hidden = true),
    (error) => Object.assign($("problem"), { hidden: false, textContent: error.message }),
  );
}

// Steps through the items under `path`. `show` draws one, and `keys` maps keys to the ids of buttons.
export function walk(path, show, keys) {
  let place = 0;
  let progress;
  const go = async (to) => {
    const next = Math.max(0, Math.min(to, progress.total - 1));
    const item = await call(`${path}/${next}`);
    place = next;
    $("photo").src = `${path}/${place}/photo`;
    const count = progress.next === null ? `All ${progress.total} are` : `${progress.done} of ${progress.total}`;
    $("progress").textContent = `${count} done, saved in ${progress.out}. This is number ${place + 1}.`;
    $("work").hidden = false;
    show(item);
  };
  $("back").onclick = () => act(() => go(place - 1));
  $("skip").onclick = () => act(() => go(place + 1));
  const buttons = { ArrowLeft: "back", ArrowRight: "skip", ...keys };
  addEventListener("keydown", (event) => {
    const id = buttons[event.key] ?? buttons[event.key.toLowerCase()];
    if (!id || !progress || event.target.matches("textarea") || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "Enter" && event.target.matches("a, button:focus-visible")) return;
    event.preventDefault();
    if (!event.repeat) $(id).click();
  });
  // A clicked button would otherwise take the next Enter.
  addEventListener("mouseup", () => document.activeElement.matches("button") && document.activeElement.blur());
  act(async () => {
    progress = await call(path).catch((error) => (error.status === 404 ? undefined : Promise.reject(error)));
    $("absent").hidden = progress !== undefined;
    if (progress) await go(progress.next ?? 0);
  });
  return async (decision) => {
    const headers = { "Content-Type": "application/json" };
    progress = await call(`${path}/${place}`, { method: "PUT", headers, body: JSON.stringify(decision) });
    await go(place + 1);
    return progress;
  };
}

document.querySelector(`nav a[href="${location.pathname}"]`)?.setAttribute("aria-current", "page");
