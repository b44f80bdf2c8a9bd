// Draws the data of scene_views.py on two canvases, at the player's time.
const dot = (a, b) => a.reduce((sum, value, axis) => sum + value * b[axis], 0);
const cross = (a, b) => [0, 1, 2].map(i => a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3]);
const formatColour = rgb => `rgb(${rgb.join(" ")})`;

function transformPoints(points, pose) {
  const w = pose[3], axis = pose.slice(4);
  return points.map(point => {
    const first = cross(axis, point), second = cross(axis, first);
    return point.map((value, i) => pose[i] + value + 2 * (w * first[i] + second[i]));
  });
}

// The convex hull of 2-D points, by the monotone chain algorithm.
function buildHullPath(points) {
  const sorted = [...points].sort((a, b) => a[0] - b[0] || a[1] - b[1]), path = new Path2D();
  for (const ordered of [sorted, [...sorted].reverse()]) {
    const chain = [];
    for (const [x, y] of ordered) {
      while (chain.length > 1) {
        const [[ax, ay], [bx, by]] = chain.slice(-2);
        if ((bx - ax) * (y - ay) > (by - ay) * (x - ax)) break;
        chain.pop();
      }
      chain.push([x, y]);
    }
    for (const [x, y] of chain) path.lineTo(x, y);
  }
  return path;
}

function drawTracking(canvas, view) {
  const context = canvas.getContext("2d"), side = canvas.height, scale = side / view.size_px;
  const frame = canvas.parentElement.dataset.frame;
  context.reset();
  if (!document.querySelector("#show-tracking").checked) return;
  view.projections.forEach((projection, camera) => {
    const toCanvas = ([u, v]) => [camera * side + scale * (u + 0.5), scale * (v + 0.5)];
    const project = point => {
      const [u, v, depth] = projection.map(row => dot(row, [...point, 1]));
      return toCanvas([u / depth, v / depth]);
    };
    const stroke = (path, colour, dashes) => {
      context.setLineDash(dashes);
      for (const [strokeStyle, lineWidth] of [["#000a", 4.5], [colour, 2]]) {
        Object.assign(context, { strokeStyle, lineWidth, lineJoin: "round" }).stroke(path);
      }
    };
    const drawShape = (corners, label, colour, dashes) => {
      const points = corners.map(project), xs = points.map(([x]) => x);
      stroke(buildHullPath(points), colour, dashes);
      const position = [(Math.min(...xs) + Math.max(...xs)) / 2, Math.min(...points.map(([, y]) => y)) - 8];
      context.setLineDash([]);
      Object.assign(context, { font: "20px system-ui", textAlign: "center", lineWidth: 4, strokeStyle: "#000c", fillStyle: colour });
      context.strokeText(label, ...position);
      context.fillText(label, ...position);
    };
    context.save();
    context.beginPath();
    context.rect(camera * side, 0, side, side);
    context.clip();
    for (const corners of view.unlisted) drawShape(corners, "unlisted", "#ff5cf0", [8, 6]);
    view.objects.forEach(({ name, vertices_m }, index) => {
      const corners = transformPoints(vertices_m, view.poses[frame][index]);
      if (view.is_seen[frame][index]) drawShape(corners, name, "#fff", []);
      else drawShape(corners, `${name}: not seen`, "#ffb020", [8, 6]);
      const centre = view.detected_px?.[frame][camera][index];
      if (centre?.[0] != null) stroke(new Path2D(`M${toCanvas(centre)}m-7,0h14m-7,-7v14`), "#ffeb3b", []);
    });
    context.restore();
  });
}

function drawCell(canvas, view, time, { azimuth, elevation }) {
  const context = canvas.getContext("2d"), scale = canvas.height / 1.2;
  const sample = Math.max(view.time_s.findLastIndex(start => start <= time + 1e-3), 0);
  const right = [-Math.sin(azimuth), Math.cos(azimuth), 0];
  const near = [Math.cos(azimuth) * Math.cos(elevation), Math.sin(azimuth) * Math.cos(elevation), Math.sin(elevation)];
  const up = cross(near, right), centre = [0.45, 0, 0.28];
  const project = point => {
    const offset = point.map((value, axis) => value - centre[axis]);
    return [canvas.width / 2 + scale * dot(offset, right), canvas.height / 2 - scale * dot(offset, up)];
  };
  const createSolid = (corners, fillStyle) => [corners, () => {
    const path = buildHullPath(corners.map(project));
    Object.assign(context, { fillStyle, strokeStyle: "#0007", lineWidth: 1.5 }).fill(path);
    context.stroke(path);
  }];
  const createCapsule = (ends, index) => [ends, () => {
    const path = new Path2D(`M${project(ends[0])}L${project(ends[1])}h0.01`), width = 2 * scale * view.radii_m[index];
    for (const [strokeStyle, lineWidth] of [["#888", width + 3], [formatColour(view.rgb[index]), width]]) {
      Object.assign(context, { strokeStyle, lineWidth, lineCap: "round", lineJoin: "round" }).stroke(path);
    }
  }];
  const getDepth = ([points]) => points.reduce((sum, point) => sum + dot(point, near), 0) / points.length;
  const solids = [
    ...view.obstacles_m.map(corners => createSolid(corners, "#c9a05599")),
    ...view.segments_m[sample].map(createCapsule),
    ...view.objects.map(({ vertices_m, rgb }, index) =>
      createSolid(transformPoints(vertices_m, view.poses[sample][index]), formatColour(rgb))),
  ].sort((a, b) => getDepth(a) - getDepth(b));
  context.reset();
  for (const [, draw] of [...view.surface_m.map(corners => createSolid(corners, "#8893a022")), ...solids]) draw();
  canvas.dataset.sample = sample;
}

function connectSceneViews(trackingView, cellView) {
  const [trackingCanvas, cellCanvas] = ["#tracking", "#cell"].map(selector => document.querySelector(selector));
  const orbit = { azimuth: -1.0, elevation: 0.4 };
  let time = 0;
  const draw = () => {
    drawTracking(trackingCanvas, trackingView);
    if (cellView) drawCell(cellCanvas, cellView, time, orbit);
  };
  document.addEventListener("playertime", event => { time = event.detail; draw(); });
  document.querySelector("#show-tracking").onchange = draw;
  cellCanvas?.addEventListener("pointermove", event => {
    if (!event.buttons) return;
    orbit.azimuth -= event.movementX / 150;
    orbit.elevation = Math.min(Math.max(orbit.elevation + event.movementY / 150, 0), Math.PI / 2);
    draw();
  });
}
