// Loading a page's pictures, and marking where one picture differs from another.

const CELL = 4; // Pixels. Differences are averaged over cells, since the previews have noise of their own.
const LEAST_DIFFERENCE = 10; // Levels, in the channel that differs most.
const EDIT_DIFFERENCE = 30; // An edit is laid over its original less exactly.
const MARK = [255, 0, 200, 150];

const waiting = new Map();

// The scripts that hold the later pages' pictures call this.
function addPictures(page, pictures) {
  waiting.get(page)?.(pictures);
}

// A page's pictures by name. There are none if the folder beside this file is gone.
function picturesOf(page) {
  return new Promise((resolve) => {
    if (data.pictures[page]) return resolve(data.pictures[page]);
    waiting.set(page, resolve);
    const script = Object.assign(document.createElement("script"), { src: `${data.folder}/${page}.js`, nonce: data.run });
    script.onload = () => script.remove();
    script.onerror = () => resolve(null);
    document.head.append(script);
  });
}

function canvasLike(image, scale = 1) {
  const [width, height] = [image.naturalWidth, image.naturalHeight].map((side) => Math.ceil(side * scale));
  return Object.assign(document.createElement("canvas"), { width, height });
}

// The mean colours of the cells of `frame`, with `image` drawn in it under a transform between shares of their sides.
function cellsOf(frame, image, transform) {
  const [full, small] = [canvasLike(frame), canvasLike(frame, 1 / CELL)];
  const [first, second] = [full, small].map((canvas) => canvas.getContext("2d", { willReadFrequently: true }));
  first.imageSmoothingQuality = second.imageSmoothingQuality = "high";
  first.setTransform(new DOMMatrix().scale(full.width, full.height).multiply(transform));
  first.drawImage(image, 0, 0, 1, 1);
  second.drawImage(full, 0, 0, small.width, small.height);
  return second.getImageData(0, 0, small.width, small.height);
}

// From shares of an edit's sides to shares of its original's.
function transformOf([[x, y], [rightX, rightY], , [downX, downY]]) {
  return new DOMMatrix([rightX - x, rightY - y, downX - x, downY - y, x, y]);
}

// A canvas to lay over `image`, coloured where it differs from `model`, or shows what `model` does not.
function differences(image, model, outline) {
  const own = cellsOf(image, image, new DOMMatrix());
  const other = cellsOf(image, model, outline ? transformOf(outline).inverse() : new DOMMatrix()).data;
  for (let at = 0; at < other.length; at += 4) {
    const gap = Math.max(...[0, 1, 2].map((channel) => Math.abs(own.data[at + channel] - other[at + channel])));
    const differs = other[at + 3] < 128 || gap > (outline ? EDIT_DIFFERENCE : LEAST_DIFFERENCE);
    own.data.set(differs ? MARK : [0, 0, 0, 0], at);
  }
  const [cells, canvas] = [canvasLike(image, 1 / CELL), canvasLike(image)];
  cells.getContext("2d").putImageData(own, 0, 0);
  canvas.getContext("2d").drawImage(cells, 0, 0, canvas.width, canvas.height);
  return canvas;
}

// A canvas to lay over an original, with the outline of its edit.
function outlined(image, outline) {
  const canvas = canvasLike(image, 2);
  const pen = canvas.getContext("2d");
  for (const [x, y] of outline) pen.lineTo(x * canvas.width, y * canvas.height);
  pen.closePath();
  Object.assign(pen, { strokeStyle: `rgb(${MARK.slice(0, 3)})`, lineWidth: Math.max(canvas.width, canvas.height) / 120 });
  pen.stroke();
  return canvas;
}
