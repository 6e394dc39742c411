// Slices through the volumes that report/viewer.py packs. In each, x varies fastest.
const packed = JSON.parse(document.querySelector("#slices").textContent);
const viewer = document.querySelector(".viewer");
const shape = packed.shape, strides = [1, shape[0], shape[0] * shape[1]];
const PINK = 0xffb040ff;

// Return each voxel's colour, as the four bytes of one number.
async function unpackImage(url) {
  const mosaic = new Image();
  await new Promise(resolve => Object.assign(mosaic, { onload: resolve, src: url }));
  const pen = new OffscreenCanvas(mosaic.width, mosaic.height).getContext("2d", { willReadFrequently: true });
  pen.drawImage(mosaic, 0, 0);
  const voxels = new Uint32Array(strides[2] * shape[2]), columns = mosaic.width / shape[0];
  for (let z = 0; z < shape[2]; z++) {
    const tile = pen.getImageData(z % columns * shape[0], Math.floor(z / columns) * shape[1], shape[0], shape[1]);
    voxels.set(new Uint32Array(tile.data.buffer), z * strides[2]);
  }
  return voxels;
}

async function unpackMap({ url, bytes, labels }) {
  const stream = (await fetch(url)).body.pipeThrough(new DecompressionStream("deflate"));
  const voxels = new (bytes > 1 ? Int16Array : Uint8Array)(await new Response(stream).arrayBuffer());
  const names = [], colours = [];
  for (const [number, name, colour] of labels) {
    names[number] = name;
    colours[number] = new Uint32Array(Uint8Array.of(...colour, 255).buffer)[0];
  }
  return { voxels, names, colours };
}

const images = await Promise.all(packed.images.map(unpackImage));
const maps = {};
for (const [name, map] of Object.entries(packed.maps)) maps[name] = await unpackMap(map);

const sliders = [];
for (const slider of viewer.querySelectorAll("input[type=range]")) sliders[slider.dataset.axis] = slider;
const chosenMap = () => maps[viewer.querySelector("[name=map]:checked")?.value ?? "tissues"];

// The cut across an axis: its size in pixels, and the voxel at a column and row of the screen.
function cut(axis) {
  const [across, up] = [0, 1, 2].filter(other => other !== axis);
  const width = shape[across], height = shape[up], start = (sliders[axis]?.value ?? 0) * strides[axis];
  const voxel = (column, row) => start + column * strides[across] + (height - 1 - row) * strides[up];
  return { width, height, voxel };
}

function paint(canvas, { width, height, voxel }, colourOf) {
  const pixels = new ImageData(width, height), colours = new Uint32Array(pixels.data.buffer);
  colours.forEach((_, i) => colours[i] = colourOf(voxel(i % width, Math.floor(i / width))));
  Object.assign(canvas, { width, height }).getContext("2d").putImageData(pixels, 0, 0);
}

// Draw each border between two labels in the colour of the higher, one pixel of the screen wide.
function outline(canvas, { width, height, voxel }, { voxels, colours }, ink) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  if (!canvas.width || !canvas.height) return;
  const pixels = new ImageData(canvas.width, canvas.height), drawn = new Uint32Array(pixels.data.buffer);
  const labelAt = (x, y) => voxels[voxel(Math.floor(x * width / canvas.width), Math.floor(y * height / canvas.height))];
  for (let y = 1; y < canvas.height; y++) {
    for (let x = 1; x < canvas.width; x++) {
      const here = labelAt(x, y), left = labelAt(x - 1, y), above = labelAt(x, y - 1);
      if (here !== left || here !== above) drawn[y * canvas.width + x] = ink ?? colours[Math.max(here, left, above)];
    }
  }
  canvas.getContext("2d").putImageData(pixels, 0, 0);
}

function draw(only) {
  const map = chosenMap();
  for (const stack of viewer.querySelectorAll(".stack")) {
    const axis = +stack.dataset.axis, plane = cut(axis), image = images[stack.dataset.image];
    if (only !== undefined && axis !== only) continue;
    paint(stack.querySelector(".image"), plane, voxel => image[voxel]);
    paint(stack.querySelector(".fill"), plane, voxel => map.colours[map.voxels[voxel]] ?? 0);
    outline(stack.querySelector(".outline"), plane, map);
    if (maps.cavity) outline(stack.querySelector(".cavity"), plane, maps.cavity, PINK);
  }
  for (const slider of sliders.filter(Boolean)) {
    slider.parentNode.querySelector("output").value = +slider.dataset.start + slider.dataset.step * slider.value;
  }
}

function goTo(voxel) {
  sliders.forEach((slider, axis) => slider.value = Math.floor(voxel / strides[axis]) % shape[axis]);
  draw();
}

for (const stack of viewer.querySelectorAll(".stack")) {
  const axis = +stack.dataset.axis;
  const pointedAt = event => {
    const { width, height, voxel } = cut(axis), box = stack.getBoundingClientRect();
    const within = (share, count) => Math.min(Math.max(Math.floor(share * count), 0), count - 1);
    return voxel(within((event.x - box.left) / box.width, width), within((event.y - box.top) / box.height, height));
  };
  stack.onclick = event => goTo(pointedAt(event));
  stack.onpointermove = event => {
    const names = [maps.tissues, maps.structures].map(map => map?.names[map.voxels[pointedAt(event)]]);
    viewer.querySelector("#pointed").value = [...new Set(names.filter(Boolean))].join(", ");
  };
  stack.onwheel = event => {
    if (!sliders[axis] || event.ctrlKey) return;
    event.preventDefault();
    sliders[axis].valueAsNumber -= Math.sign(event.deltaY);
    draw(axis);
  };
}
viewer.oninput = ({ target }) => draw(target.type === "range" ? +target.dataset.axis : undefined);
addEventListener("resize", () => draw());
draw();
viewer.ariaBusy = "false";
