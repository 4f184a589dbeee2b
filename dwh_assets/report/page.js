"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const { grid } = data;
const DAY = 86400000;
const momentAt = (cell) => new Date(Date.parse(grid.first_day) + cell * DAY).toISOString().slice(0, 16);
const days = Array.from({ length: grid.days }, (_, cell) => momentAt(cell).slice(0, 10));
const span = (first, last) => [momentAt(first - 0.5), momentAt(last + 0.5)];
const colours = grid.states.map((state) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${state.replace(" ", "-")}`),
);
const WARNED = grid.states.indexOf("warned");
const number = new Intl.NumberFormat("en");
// Plotly reads tags in its labels.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function plot(id, traces, layout) {
  const common = {
    font: { family: "system-ui, sans-serif", size: 11 },
    margin: { l: 60, r: 10, t: 24, b: 36 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
  };
  return Plotly.react(id, traces, { ...common, ...layout }, { displayModeBar: false, responsive: true });
}

function describe(row, cell) {
  if (row.states[cell] === null) return "";
  const head = `${grid.states[row.states[cell]]}, ${number.format(row.rows[cell] ?? 0)} rows published`;
  return [`<b>${plain(row.table)}</b> ${days[cell] ?? ""}`, head, ...(row.checks[cell] ?? []).map(plain)].join("<br>");
}

async function drawHeatMap() {
  const places = grid.tables.map((_, place) => place);
  const cells = (from, to, x, xaxis) => ({
    type: "heatmap",
    x,
    xaxis,
    y: places,
    z: grid.tables.map((row) => row.states.slice(from, to)),
    text: grid.tables.map((row) => x.map((_, cell) => describe(row, from + cell))),
    zmin: -0.5,
    zmax: colours.length - 0.5,
    colorscale: colours.flatMap((colour, n) => [n, n + 1].map((edge) => [edge / colours.length, colour])),
    showscale: false,
    xgap: x.length > 200 ? 0 : 1,
    ygap: 2,
    hoverinfo: "text",
    hoverongaps: false,
  });
  // Among hundreds of days a cell is a hairline, so where a run of warnings or faults begins and ends there is a mark.
  const marks = grid.tables.flatMap((row, place) =>
    days.flatMap((day, cell) => {
      const state = row.states[cell];
      const isEdge = row.states[cell - 1] !== state || row.states[cell + 1] !== state;
      return grid.days > 200 && state >= WARNED && isEdge ? [{ day, place, state, text: describe(row, cell) }] : [];
    }),
  );
  marks.sort((a, b) => a.state - b.state);
  const marked = {
    type: "scatter",
    mode: "markers",
    x: marks.map((mark) => mark.day),
    y: marks.map((mark) => mark.place),
    text: marks.map((mark) => mark.text),
    hoverinfo: "text",
    marker: { symbol: "square", size: 8, color: marks.map((mark) => colours[mark.state]) },
  };
  const today = { type: "line", x0: data.today, x1: data.today, yref: "paper", y0: 0, y1: 1, line: { width: 1, dash: "dot" } };
  const chart = await plot("heat-map", [cells(0, -1, days, "x"), cells(grid.days, undefined, ["no day"], "x2"), marked], {
    height: 50 + 15 * grid.tables.length,
    margin: { l: 10, r: 10, t: 40, b: 10 },
    showlegend: false,
    hovermode: "closest",
    hoverdistance: 5,
    shapes: days.includes(data.today) ? [today] : [],
    xaxis: { type: "date", domain: [0, 0.95], side: "top", showgrid: false, range: span(0, grid.days - 1) },
    xaxis2: { type: "category", domain: [0.965, 1], anchor: "y", side: "top", fixedrange: true, showgrid: false },
    yaxis: {
      tickvals: places,
      ticktext: grid.tables.map((row) => plain(row.table)),
      range: [places.length - 0.5, -0.5],
      automargin: true,
      fixedrange: true,
      showgrid: false,
      zeroline: false,
      ticklabelstandoff: 6,
    },
  });
  chart.on("plotly_click", ({ points: [point] }) => {
    const row = grid.tables[point.y];
    const cell = point.x === "no day" ? grid.days : days.indexOf(point.x);
    const problems = [...document.querySelectorAll("article")].filter(
      ({ dataset }) => dataset.table === row.table && (row.checks[cell] ?? []).includes(dataset.check),
    );
    const findings = problems.flatMap((problem) => [...problem.querySelectorAll("[data-day]")]);
    const isChosen = ({ dataset }) => (cell < grid.days ? dataset.day === point.x : !days.includes(dataset.day));
    // A day whose rows are not in the file leads to the SQL that finds them.
    const isKnown = row.states[cell] >= WARNED;
    const chosen = findings.find(isChosen) ?? (isKnown && problems[0]?.querySelector(".all-days"));
    if (chosen) {
      for (const finding of findings) finding.open = false;
      Object.assign(chosen, { hidden: false, open: true });
      location.hash = chosen.closest("article").id;
      chosen.scrollIntoView({ block: "nearest" });
    } else if (dated.includes(row)) {
      drawVolume(row);
      document.getElementById("volumes").scrollIntoView({ block: "nearest" });
    }
  });
}

const dated = grid.tables.filter((row) => row.rows.slice(0, -1).some((rows) => rows !== null));
const chooser = document.getElementById("volume-table");

function drawVolume(row) {
  chooser.selectedIndex = dated.indexOf(row);
  const rows = row.source_rows ?? row.rows;
  const known = [...days.keys()].filter((cell) => row.states[cell] !== null);
  const flagged = known.filter((cell) => row.states[cell] >= WARNED);
  const traces = [
    { type: "bar", name: "published", x: days, y: row.rows.slice(0, -1), marker: { color: "#7dbb9c" } },
    row.source_rows && { name: "in the source", mode: "lines", x: days, y: rows, line: { color: "#1d2530", width: 1 } },
    flagged.length && {
      name: "warned or failed",
      mode: "markers",
      x: flagged.map((cell) => days[cell]),
      y: flagged.map((cell) => rows[cell] ?? 0),
      text: flagged.map((cell) => grid.states[row.states[cell]]),
      hoverinfo: "text",
      marker: { size: 9, color: flagged.map((cell) => colours[row.states[cell]]) },
    },
  ];
  return plot("volume", traces.filter(Boolean), {
    height: 240,
    showlegend: true,
    hovermode: "x unified",
    bargap: grid.days > 200 ? 0 : 0.15,
    xaxis: { type: "date", range: span(known[0], known.at(-1)) },
    yaxis: { title: { text: "rows a day" }, rangemode: "tozero" },
  });
}

function setUpVolumes() {
  document.getElementById("volumes").hidden = !dated.length;
  chooser.append(...dated.map((row) => new Option(row.table)));
  chooser.onchange = () => drawVolume(dated[chooser.selectedIndex]);
  const troubled = dated.find((row) => row.states.some((state) => state > WARNED));
  return dated.length && drawVolume(troubled ?? dated.find((row) => row.source_rows) ?? dated[0]);
}

function drawRejectedMessages(counts) {
  const series = (name, own) => ({
    type: "bar",
    name: plain(name),
    x: own.map(([day]) => day),
    y: own.map((count) => count[3]),
    width: 0.85 * DAY,
  });
  const byClass = Map.groupBy(counts, ([, feed, errorClass]) => `${errorClass} (${feed})`);
  const traces = [...byClass.keys()].sort().map((name) => series(name, byClass.get(name)));
  // At least two weeks, or the first day's bar would fill the chart.
  const last = Date.parse(counts.at(-1)[0]);
  const range = [Math.min(Date.parse(counts[0][0]), last - 13 * DAY) - DAY / 2, last + DAY / 2];
  return plot("rejected", traces, {
    height: 240,
    barmode: "stack",
    showlegend: true,
    hovermode: "x unified",
    colorway: ["#175fb0", "#7fb2e5", "#c76a12", "#f2bd7d", "#8e3fb0", "#cfa6e0"],
    xaxis: { type: "date", range: range.map((time) => new Date(time).toISOString()) },
    yaxis: { title: { text: "lines by UTC day of arrival" } },
  });
}

// The row of a month, a day or a part. The rows beneath it exist only while it is open.
function drillRow([name, warehouse, source, difference, share, differing, due, lines], depth) {
  const row = document.createElement("tr");
  row.className = differing > due ? "wrong" : due ? "due" : "";
  row.dataset.depth = depth;
  const label = row.insertCell();
  label.style.paddingLeft = `${depth * 22}px`;
  for (const figure of [warehouse, source, difference, share, differing || "", due || ""]) {
    Object.assign(row.insertCell(), { className: "figure", textContent: figure });
  }
  if (!lines.length) {
    label.textContent = name;
    return row;
  }
  const button = label.appendChild(Object.assign(document.createElement("button"), { textContent: name }));
  button.ariaExpanded = "false";
  button.onclick = () => {
    const opens = button.ariaExpanded === "false";
    button.ariaExpanded = String(opens);
    while (row.nextElementSibling?.dataset.depth > depth) row.nextElementSibling.remove();
    if (!opens) return;
    const leftOut = depth === 1 && differing ? differing - lines.length : 0;
    const rest = leftOut ? [[`… and ${number.format(leftOut)} more: see the SQL below`, "", "", "", "", 0, 0, []]] : [];
    row.after(...[...lines, ...rest].map((line) => drillRow(line, depth + 1)));
  };
  return row;
}

document.querySelectorAll(".drill tbody").forEach((body, place) => {
  body.append(...data.comparisons[place].at(-1).map((month) => drillRow(month, 0)));
});
const rejected = data.rejected ?? [];
const charts = [drawHeatMap(), setUpVolumes(), rejected.length && drawRejectedMessages(rejected)];
Promise.all(charts).then(() => (document.body.dataset.drawn = "true"));
