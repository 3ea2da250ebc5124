"use strict";
const element = (id) => document.getElementById(id);
const stops = JSON.parse(element("stops").textContent);
const [negatives, positives] = [stops.fp[0], stops.tp[0]]; // the lowest threshold flags every row

function mark(id, x, y) {
  const marker = element(id);
  const [left, right, bottom, top] = marker.dataset.box.split(" ").map(Number);
  marker.setAttribute("visibility", Number.isNaN(y) ? "hidden" : "visible");
  marker.setAttribute("cx", left + x * (right - left));
  marker.setAttribute("cy", bottom + (y || 0) * (top - bottom));
}

function show() {
  const stop = element("slider").valueAsNumber;
  const [fp, tp] = [stops.fp[stop], stops.tp[stop]];
  const ratios = { precision: tp / (tp + fp), recall: tp / positives };
  element("at").textContent = stops.thresholds[stop];
  element("slider").setAttribute("aria-valuetext", stops.thresholds[stop]);
  for (const [id, value] of Object.entries({ tp, fp, fn: positives - tp, tn: negatives - fp })) {
    element(id).textContent = value.toLocaleString("en-US", { maximumFractionDigits: positives < 1000 ? 3 : 0 });
  }
  for (const [id, value] of Object.entries(ratios)) {
    element(id).textContent = Number.isNaN(value) ? "undefined" : value.toFixed(4);
  }
  mark("roc-marker", fp / negatives, ratios.recall);
  mark("pr-marker", ratios.recall, ratios.precision);
}

element("slider").addEventListener("input", show);
show();
