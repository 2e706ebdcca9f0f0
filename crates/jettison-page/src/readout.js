// @ts-check
// Shows each series' value at the moment under the pointer.

/** @type {{x: number, y: number} | null} */
let pointer = null;

function readOut() {
  for (const chart of document.querySelectorAll(".chart.reading")) chart.classList.remove("reading");
  const plot = pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest(".plot");
  const chart = plot?.closest(".chart");
  if (!pointer || !(plot instanceof HTMLElement) || !chart) return;

  const box = plot.getBoundingClientRect();
  const wanted = (100 * (pointer.x - box.left)) / box.width;
  const places = (plot.dataset.places ?? "").split("|").map(Number);
  const distances = places.map((place) => Math.abs(place - wanted));
  const index = distances.indexOf(Math.min(...distances));
  for (const output of chart.querySelectorAll("output")) {
    output.textContent = output.dataset.values?.split("|")[index] ?? "";
  }
  plot.style.setProperty("--cursor", `${places[index]}%`);
  chart.classList.add("reading");
}

addEventListener("pointermove", (event) => {
  pointer = { x: event.clientX, y: event.clientY };
  readOut();
});
addEventListener("redrawn", readOut);
