// Reviewing the study that report/review.py describes. Users' text enters the page only as text.
const find = selector => document.querySelector(selector);
const { scans, columns, states, plotted, tabulated, head } = JSON.parse(find("#study").textContent);
const SVG = "http://www.w3.org/2000/svg", STORE = `mrfseg marks ${location.pathname}`;
const people = new Map(), plots = [];
let order = [...scans], shown = order, current, marks = new Map();

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function drawn(tag, attributes, ...children) {
  const element = document.createElementNS(SVG, tag);
  for (const name in attributes) element.setAttribute(name, attributes[name]);
  element.append(...children);
  return element;
}

const threeDigits = new Intl.NumberFormat("en", { minimumSignificantDigits: 3, maximumSignificantDigits: 3 });
const oneDecimal = new Intl.NumberFormat("en", { minimumFractionDigits: 1, maximumFractionDigits: 1 });
const figure = value => value === null ? "–"
  : Number.isInteger(value) ? `${value}` : (Math.abs(value) < 10 ? threeDigits : oneDecimal).format(value);
const titleOf = ({ title, unit }) => unit ? `${title}, ${unit}` : title;
const markOf = scan => marks.get(scan.name) ?? "";

// Marks

function loadMarks() {
  try {
    marks = new Map(JSON.parse(localStorage.getItem(STORE)));
  } catch { /* saving will say so */ }
}

// Another tab may have marked scans since, so a change starts from what is stored.
function setMarks(changes) {
  loadMarks();
  for (const [scan, mark] of changes) mark ? marks.set(scan.name, mark) : marks.delete(scan.name);
  try {
    localStorage.setItem(STORE, JSON.stringify([...marks]));
  } catch {
    find("#notice").textContent = "This browser does not keep marks. Export them before you leave.";
  }
  showMarks();
}

function showMarks() {
  for (const scan of scans) {
    const mark = markOf(scan);
    if (scan.markCell.textContent !== mark) Object.assign(scan.markCell, { textContent: mark, className: `words ${mark}` });
  }
  for (const input of document.querySelectorAll("#shown input")) {
    const count = scans.filter(scan => belongs(scan, input.value)).length;
    input.nextSibling.textContent = ` ${input.value} ${count}`;
  }
}

find("#export").onclick = () => {
  const lines = [`${head}\tmark`, ...scans.map(scan => `${scan.line}\t${markOf(scan)}`).sort()];
  const file = new Blob([`${lines.join("\n")}\n`], { type: "text/tab-separated-values" });
  make("a", { href: URL.createObjectURL(file), download: "marks.tsv" }).click();
};
find("#import").onclick = () => find("[type=file]").click();
find("[type=file]").onchange = async ({ target }) => {
  const cellsOf = line => line.split("\t").map(cell => cell.trim().replace(/^"(.*)"$/, "$1"));
  const [heads, ...rows] = (await target.files[0].text()).split(/\r\n?|\n/).map(cellsOf);
  const given = new Map(rows.map(cells => [cells[heads.indexOf("subject")], cells[heads.indexOf("mark")]?.toLowerCase()]));
  const changes = scans.map(scan => [scan, given.get(cellsOf(scan.line)[0])]).filter(([, mark]) => ["pass", "fail"].includes(mark));
  find("#notice").textContent = changes.length ? `Marks imported: ${changes.length}.`
    : "That file marks none of these scans. It needs the columns subject and mark, with tabs between them.";
  setMarks(changes);
  target.value = "";
};

// Distributions

function plot(column) {
  const measured = scans.filter(scan => scan.values[column] !== null);
  const sorted = measured.map(scan => scan.values[column]).sort((a, b) => a - b);
  const quantile = share => {
    const place = share * (sorted.length - 1), lower = sorted[Math.floor(place)];
    return lower + place % 1 * (sorted[Math.ceil(place)] - lower);
  };
  const [low, high] = [quantile(0), quantile(1)];
  const x = value => high > low ? 8 + 284 * (value - low) / (high - low) : 150;
  const place = scan => ({ cx: x(scan.values[column]), cy: 7 + 32 * (scan.number * 0.618034 % 1) });
  const svg = drawn("svg", { viewBox: "0 0 300 60" },
    drawn("rect", { x: x(quantile(0.25)), width: x(quantile(0.75)) - x(quantile(0.25)), y: 2, height: 42 }),
    drawn("line", { x1: x(quantile(0.5)), x2: x(quantile(0.5)), y1: 0, y2: 46 }),
    drawn("text", { x: 2, y: 57, style: "text-anchor: start" }, figure(low)),
    drawn("text", { x: 150, y: 57 }, `median ${figure(quantile(0.5))}`),
    drawn("text", { x: 298, y: 57, style: "text-anchor: end" }, figure(high)));
  for (const scan of measured.reverse()) {  // so that doubtful scans lie on top
    const point = drawn("circle", { ...place(scan), r: scans.length > 200 ? 2.2 : 3.5, class: scan.state });
    scan.points.push(svg.appendChild(Object.assign(point, { scan })));
  }
  const ring = svg.appendChild(drawn("circle", { r: 5.5, class: "ring" }));
  plots.push(scan => {
    const { cx, cy } = scan && scan.values[column] !== null ? place(scan) : { cx: -99, cy: -99 };
    ring.setAttribute("cx", cx);
    ring.setAttribute("cy", cy);
  });
  svg.onpointerover = ({ target }) => {
    if (target.scan) target.replaceChildren(drawn("title", {}, `${target.scan.name}: ${figure(target.scan.values[column])}`));
  };
  svg.onclick = ({ target }) => target.scan && select(target.scan);
  svg.ondblclick = ({ target }) => openReport(target.scan);
  const caption = make("figcaption", { title: columns[column].meaning }, titleOf(columns[column]));
  find("#plots").append(make("figure", {}, caption, svg));
}

// The table

function addColumn(title, className, fill, key) {
  const header = make("th", { className, tabIndex: 0 }, title);
  header.onclick = () => sort(header, key);
  header.onkeydown = event => event.key === "Enter" && sort(header, key);
  find("#subjects thead tr").append(header);
  for (const scan of scans) fill(scan.row.appendChild(make("td", { className })), scan);
}

function tabulate(column) {
  const value = scan => scan.values[column];
  addColumn(titleOf(columns[column]), "", (cell, scan) => cell.append(figure(value(scan))), value);
}

// Scans without a value come last, whichever way the others run.
function sort(header, key) {
  const sign = header.ariaSort === "ascending" ? -1 : 1, texts = new Intl.Collator("en", { numeric: true });
  for (const each of header.parentNode.children) each.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  const compare = (a, b) => (a === null) - (b === null) || sign * (typeof a === "string" ? texts.compare(a, b) : a - b);
  order.sort((a, b) => compare(key(a), key(b)));
  filter();
}

const belongs = (scan, group) => ["all", scan.state, markOf(scan) || "unmarked"].includes(group);

function filter() {
  const words = find("#search").value.toLowerCase().split(/\s+/), group = find("#shown :checked").value;
  shown = order.filter(scan => belongs(scan, group) && words.every(word => scan.text.includes(word)));
  const kept = new Set(shown);
  for (const scan of scans) scan.points.forEach(point => point.classList.toggle("filtered", !kept.has(scan)));
  find("#subjects tbody").replaceChildren(...shown.map(scan => scan.row));
  select(kept.has(current) ? current : shown[0]);
}

// The scan under review, beside the person's others

function session(scan, first) {
  const volumes = tabulated.filter(column => columns[column].unit === "mL" && scan.values[column] !== null).map(column => {
    const value = scan.values[column], before = first.values[column];
    const change = scan !== first && before ? ` (${value < before ? "" : "+"}${(100 * (value / before - 1)).toFixed(1)}\u00a0%)` : "";
    return `${columns[column].title}\u00a0${figure(value)}${change}`;
  });
  return make("figure", { className: scan === current ? "current" : "", onclick: () => select(scan) },
    scan.picture ? make("img", { src: scan.picture, alt: scan.name }) : "",
    make("figcaption", {}, make("b", {}, scan.name), " ", make("b", { className: markOf(scan) }, markOf(scan)), make("br"), volumes.join(", ")));
}

function select(scan) {
  current?.row.classList.remove("current");
  current = scan;
  plots.forEach(ring => ring(scan));
  find("#review").style.display = scan ? "" : "none";
  if (!scan) return;
  scan.row.classList.add("current");
  const sessions = people.get(scan.person) ?? [scan];
  find("#sessions").replaceChildren(...sessions.map(each => session(each, sessions[0])));
  if (sessions.length > 2) find("#sessions").scrollLeft = find("#sessions .current").offsetLeft - 150;
  find("#verdict h2").replaceChildren(nameOf(scan), " ", make("span", { className: scan.state }, scan.state));
  find("#remarks").textContent = `${scan.message} ${scan.outlier && `Unlike the others: ${scan.outlier}.`}`;
}

const nameOf = scan => scan.report ? make("a", { href: scan.report }, scan.name) : scan.name;
const openReport = scan => scan?.report && open(scan.report);

function step(by) {
  select(shown[shown.indexOf(current) + by] ?? current);
  current.row.scrollIntoView({ block: "nearest" });
}

function judge(mark) {
  setMarks([[current, mark]]);
  step(mark ? 1 : 0);
}

const keys = {
  p: () => judge("pass"), f: () => judge("fail"), u: () => judge(""), o: () => openReport(current),
  j: () => step(1), k: () => step(-1), arrowdown: () => step(1), arrowup: () => step(-1),
};
onkeydown = event => {
  if (event.target.matches("#search")) return void (["Enter", "Escape"].includes(event.key) && event.target.blur());
  const action = keys[event.key.toLowerCase()];
  if (!action || !current || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select")) return;
  event.preventDefault();
  action();
};
for (const button of document.querySelectorAll("[data-key]")) button.onclick = keys[button.dataset.key];

// Setting up

[...scans].sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true })).forEach((scan, number) => {
  const text = `${scan.name} ${scan.flags} ${scan.outlier} ${scan.message}`.toLowerCase();
  Object.assign(scan, { number, text, points: [], row: make("tr", { onclick: () => select(scan) }) });
  if (scan.person) people.set(scan.person, [...people.get(scan.person) ?? [], scan]);
});
const remark = scan => scan.flags || scan.outlier || scan.message;
addColumn("Scan", "prose", (cell, scan) => cell.append(nameOf(scan)), scan => scan.name);
addColumn("", "", (cell, { picture }) => picture && cell.append(make("img", { loading: "lazy", alt: "", src: picture })), () => 0);
addColumn("Mark", "words", (cell, scan) => scan.markCell = cell, scan => markOf(scan) || null);
addColumn("Status", "words", (cell, { state }) => cell.append(make("span", { className: state }, state)), scan => states.indexOf(scan.state));
addColumn("Remarks", "prose", (cell, scan) => cell.append(make("span", { className: "remark" }, remark(scan))), scan => remark(scan) || null);
tabulated.forEach(tabulate);
plotted.forEach(plot);

for (const group of ["all", ...states.filter(state => scans.some(scan => scan.state === state)), "unmarked", "pass", "fail"]) {
  const input = make("input", { type: "radio", name: "shown", value: group, checked: group === "all", onclick: filter });
  find("#shown").append(make("label", { className: group }, input, group), " ");
}
find("#more").append(...columns.map((column, index) => new Option(column.key, index)));
find("#more").onchange = ({ target }) => {
  const column = +target.value;
  for (const [known, add] of [[plotted, plot], [tabulated, tabulate]]) {
    if (known.includes(column)) continue;
    known.push(column);
    add(column);
  }
  target.value = "";
  target.blur();
  filter();
};
find("#search").oninput = filter;
onstorage = () => (loadMarks(), showMarks());
loadMarks();
showMarks();
filter();
