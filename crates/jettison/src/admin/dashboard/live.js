// @ts-check
// Fetches the page again every second and swaps the parts that changed. It says so when it cannot.

const PERIOD_MS = 1000;
const PATIENCE_MS = 3000;

const connection = /** @type {HTMLElement} */ (document.getElementById("connection"));
const pause = /** @type {HTMLButtonElement} */ (document.getElementById("pause"));
const banner = document.createElement("p");
let updated = new Date();
let paused = false;

/** @param {Document} fresh */
function swap(fresh) {
  const selection = getSelection();
  for (const part of fresh.querySelectorAll("#verdict, [data-live]")) {
    const old = document.getElementById(part.id);
    // Text that is being selected stays still, so that it can be copied. The verdict never waits.
    const isSelected = old && selection?.type === "Range" && selection.containsNode(old, true);
    if (!old || old.isEqualNode(part) || (isSelected && part.id !== "verdict")) continue;
    const tables = [...old.querySelectorAll(".scroll")];
    const places = tables.map((table) => ({ left: table.scrollLeft, focused: table === document.activeElement }));
    old.replaceWith(part);
    part.querySelectorAll(".scroll").forEach((table, index) => {
      table.scrollLeft = places[index]?.left ?? 0;
      if (places[index]?.focused && table instanceof HTMLElement) table.focus({ preventScroll: true });
    });
  }
  document.title = fresh.title;
  dispatchEvent(new Event("redrawn"));
}

/** @param {"Live" | "Paused" | "Disconnected"} state */
function show(state) {
  const since = `This is how things stood at ${updated.toLocaleTimeString()}.`;
  const cause = state === "Paused" ? "Paused." : "Disconnected: the admin address is not answering. Still trying.";
  const text = state === "Live" ? "" : `${cause} ${since}`;
  if (banner.textContent !== text) banner.textContent = text;
  if (state !== "Live") document.title = `${state} · Jettison`;
  banner.hidden = state === "Live";
  connection.textContent = state;
  document.body.dataset.state = state.toLowerCase();
}

async function refresh() {
  try {
    const response = await fetch(location.pathname + location.search, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    // A gateway's error or sign-in page is no news of the service.
    if (!response.ok || !fresh.getElementById("verdict")) throw new Error("not the dashboard");
    if (paused) return;
    swap(fresh);
    updated = new Date();
    show("Live");
  } catch {
    if (!paused) show("Disconnected");
  }
}

banner.className = "stale";
banner.setAttribute("role", "alert");
document.querySelector("main")?.before(banner);
pause.hidden = false;
pause.addEventListener("click", () => {
  paused = !paused;
  pause.textContent = paused ? "Resume" : "Pause";
  if (paused) show("Paused");
});
show("Live");
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, PERIOD_MS));
  if (!paused) await refresh();
}
