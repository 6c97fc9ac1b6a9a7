// The server holds all the work. This only remembers where the user is, and runs their wishes one after another.
const $ = (selector, within = document) => within.querySelector(selector);
const UNKNOWN = 255, SIDEWALK = 2, DWELL_MS = 500;
const CLASSES_ONLY = ["fill", "suggest", "accept", "carry"];  // they would change labels that a landmark hides
const MARKS = { clicked: "#fff", imported: "#fff", carried: "#5f9bff", ridden: "#5f9bff", "model-labelled": "#66707d" };

let ride, moment, sensor, label = SIDEWALK, refining = false, from, until;
let landmark = "";  // the name of the one that clicks in the picture go to
let queue = Promise.resolve(), waiting = 0, shown = 0, dwell, preparing = false;
const frames = {};

async function ask(name, values = {}, post = false) {
  const request = post
    ? fetch(`api/${name}`, { method: "POST", body: JSON.stringify(values) })
    : fetch(`api/${name}?${new URLSearchParams(values)}`);
  const response = await request.catch(() => {
    throw new Error("deltarig label has stopped. All but this last step is saved: start it again, and open its new link.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function say(text, bad = false) {
  $("#message").textContent = text;
  $("#message").classList.toggle("bad", bad);
}

function inTurn(work) {
  waiting += 1;
  document.body.ariaBusy = true;
  queue = queue.then(work).catch((error) => say(error.message, true)).finally(() => {
    document.body.ariaBusy = --waiting > 0;
  });
}

async function act(name, values = {}) {
  say("Working…");
  if (name !== "leave") hideLabels(false);  // no change goes unseen
  const answer = await ask(name, { sensor, moment, ...landmarkIn(values.sensor ?? sensor), ...values }, true);
  await Promise.all([showFrames(), showRide()]);
  say(answer ?? "Saved.");
}

// Undo and redo go to the frame of their step. They leave the class, the view and the landmark as the user chose them.
async function travel(name) {
  const wanted = (refining ? frames[sensor]?.last?.clicks.length : 0) + (name === "undo" ? -1 : 1), here = moment;
  say("Working…");
  const step = await ask(name, {}, true).finally(showRide);
  if (!step) return say(`Nothing to ${name}.`);
  hideLabels(false);
  moment = step.moment ?? moment;
  await showFrames();
  refining = moment === here && wanted > 0 && openClicks() === wanted;
  say(`${name === "undo" ? "Undid" : "Redid"} ${step.title}${step.moment === null ? "" : `, at ${seconds(moment)}`}.`);
  prepareSoon();
}

// How many clicks the frame's last shape has, if a click of the chosen class could add to it.
function openClicks() {
  const last = frames[sensor]?.last;
  return !landmark && last?.label === label ? last.clicks.length : 0;
}

// Another tab may have undone the open shape, or begun its own. A click must not join one that is not on show.
async function isShapeAsShown() {
  const { last } = await ask("frame", { sensor, moment });
  return JSON.stringify(last) === JSON.stringify(frames[sensor]?.last);
}

function hideLabels(hidden) {
  document.body.classList.toggle("hiding", hidden);
  $("[data-do=hide]").ariaPressed = hidden;
}

const percent = (share) => (share < 0.01 ? "under 1%" : `${Math.round(100 * share)}%`);
const seconds = (at) => `${Math.max(0, ride.first_s + (at - ride.first) * ride.moment_s).toFixed(1)} s`;
const sensors = () => Object.keys(ride.sources);
const landmarkIn = (name) => (name === "camera" ? { landmark } : {});
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

async function showRide() {
  ride = await ask("ride");
  const marks = $("#marks"), pen = marks.getContext("2d");
  marks.width = ride.last - ride.first + 1;
  const mark = (at, row, colour) => { pen.fillStyle = colour; pen.fillRect(at - ride.first, row, 1, 1); };
  Object.values(ride.sources).forEach((sources, row) => {
    for (const [at, source] of Object.entries(sources)) mark(at, row, MARKS[source] ?? MARKS.imported);
  });
  for (const at of ride.confirmed) mark(at, 2, `rgb(${ride.classes[SIDEWALK].colour})`);
  for (const name of ["undo", "redo"]) {
    Object.assign($(`[data-do=${name}]`), { ariaDisabled: !ride[name], title: ride[name] });
  }
  $("#landmarks").hidden = !ride.sources.camera;
  $("#landmarks ul").replaceChildren(...ride.landmarks.map(landmarkRow));
}

function landmarkRow({ name, moment: at }) {
  const row = make("li"), here = at !== null;
  const open = make("button", { textContent: `${name} (${here ? seconds(at) : "another ride"})` });
  const remove = make("button", { textContent: "×", ariaLabel: `Remove ${name}` });
  open.onclick = () => inTurn(async () => { await goTo(at ?? moment); await chooseLandmark(name); });
  remove.onclick = () => inTurn(() => act("clear", { sensor: "camera", moment: at, landmark: name }));
  row.append(open, ...(here ? [remove] : []));
  return row;
}

// With no name, back to the classes.
async function chooseLandmark(name = "") {
  if (!name && !landmark) return;
  landmark = name && (await ask("frame", { sensor: "camera", moment, landmark: name })).landmark.name;
  [sensor, refining] = ["camera", false];
  $("#landmarks input").value = landmark;
  await showFrames();
  say(landmark && "Click the landmark in the picture. N, Esc or a class goes back to the classes.");
}

async function load(image, address) {
  if (image.getAttribute("src") === address) return;
  image.src = address;
  await image.decode();
}

async function showFrames() {
  await Promise.all(sensors().map(async (name) => {
    const figure = $(`#${name}`), query = new URLSearchParams({ sensor: name, moment, ...landmarkIn(name) });
    try {
      const frame = frames[name] = await ask("frame", query);
      await load($(".image", figure), `api/image?${query}`);
      await load($(".overlay", figure), `api/overlay?${query}&shown=${++shown}`);
      figure.style.setProperty("--aspect", frame.shape[1] / frame.shape[0]);
      const shares = Object.entries(frame.shares).map(([source, share]) => `${percent(share)} ${source}`);
      const labels = shares.join(", ") || "no labels";
      $("figcaption", figure).textContent = frame.landmark ? `landmark: ${frame.landmark.name}` : `${name}: ${labels}`;
    } catch (error) {
      frames[name] = null;
      $("figcaption", figure).textContent = error.message;
    }
    figure.classList.toggle("missing", !frames[name]);
  }));
  showTools();
}

function showTools() {
  for (const button of $("#classes").children) button.ariaPressed = !landmark && Number(button.value) === label;
  for (const name of CLASSES_ONLY) $(`[data-do=${name}]`).ariaDisabled = Boolean(landmark);
  for (const name of sensors()) {
    const frame = frames[name];
    const clicks = frame?.landmark?.clicks || (refining && name === sensor && frame?.last?.clicks) || [];
    $(`#${name}`).classList.toggle("active", name === sensor);
    $(`#${name} .dots`).replaceChildren(...clicks.map(([column, row, inside]) => {
      const dot = make("i", { className: inside ? "" : "outside" });
      dot.style.left = `${100 * (column + 0.5) / frame.shape[1]}%`;
      dot.style.top = `${100 * (row + 0.5) / frame.shape[0]}%`;
      return dot;
    }));
  }
  const whole = from < until;
  $("#stretch").value = from === undefined ? "No stretch chosen" : `${seconds(from)} to ${whole ? seconds(until) : "…"}`;
  $("[data-do=confirm]").disabled = $("[data-do=withdraw]").disabled = !whole;
  $("#time").value = seconds(moment);
  $("#moment").value = moment;
  history.replaceState(null, "", `#${new URLSearchParams({ moment, sensor, label, refining, landmark })}`);
}

function prepareSoon() {
  clearTimeout(dwell);
  dwell = setTimeout(async () => {
    if (preparing) return prepareSoon();
    preparing = true;
    await ask("prepare", { sensor, moment }, true).catch(() => {});  // a click would say what is wrong
    preparing = false;
  }, DWELL_MS);
}

async function goTo(wanted) {
  say("");
  if (sensors().some((name) => frames[name]?.to_carry)) {
    await act("leave").catch((error) => say(`Not carried: ${error.message}`, true));
  }
  moment = Math.min(Math.max(wanted, ride.first), ride.last);
  refining = false;
  await showFrames();
  prepareSoon();
}

const actions = {
  back: (steps) => goTo(moment - steps),
  on: (steps) => goTo(moment + steps),
  finish: () => { refining = false; return chooseLandmark(); },
  hide: () => hideLabels(!document.body.classList.contains("hiding")),
  from: () => { from = moment; },
  until: () => { until = moment; },
  undo: () => travel("undo"),
  redo: () => travel("redo"),
  fill: () => act("fill", { label }),
  accept: () => act("accept"),
  clear: () => act("clear"),
  suggest: () => act("suggest"),
  carry: () => act("carry"),
  confirm: () => act("confirm", { moment: from, until }),
  withdraw: () => act("withdraw", { moment: from, until }),
};

function addView(name) {
  const figure = Object.assign($("#view").content.firstElementChild.cloneNode(true), { id: name });
  const stage = $(".stage", figure);
  $("figcaption", figure).onclick = () => inTurn(async () => {
    if (name !== "camera") await chooseLandmark();
    [sensor, refining] = [name, false];
    showTools();
    prepareSoon();
  });
  stage.oncontextmenu = (event) => event.preventDefault();
  stage.onpointerdown = (event) => {
    if (!frames[name] || event.button === 1) return;
    $("#landmarks input").blur();  // a name that was typed without Enter counts for this click
    const box = stage.getBoundingClientRect(), [rows, columns] = frames[name].shape, seen = moment;
    const place = (offset, size, count) => Math.min(Math.max(Math.floor(offset / size * count), 0), count - 1);
    const click = [
      place(event.clientX - box.left, box.width, columns),
      place(event.clientY - box.top, box.height, rows),
      event.button === 0 && !event.shiftKey,
    ];
    inTurn(async () => {
      if (seen !== moment) return say("That click was on the frame before, and was not used.", true);
      if (landmark && name !== "camera") return say("A landmark is clicked in the picture, not in the scan.", true);
      const refine = refining && sensor === name && await isShapeAsShown();
      [sensor, refining] = [name, refine];
      await act("click", { click, label, refine });
      refining = !landmark;
      showTools();
    });
  };
  $("#views").append(figure);
}

function addClass(value, key, name, colour) {
  const button = make("button", { value });
  const cap = make("kbd", { textContent: key.toUpperCase() });
  cap.style.background = `rgb(${colour})`;
  button.dataset.key = key;
  button.append(cap, name.replace("_", " "));
  button.onclick = () => inTurn(async () => { await chooseLandmark(); label = value; refining = false; showTools(); });
  $("#classes").append(button);
}

inTurn(async () => {
  const kept = new URLSearchParams(location.hash.slice(1));
  await showRide();
  $("#ride").textContent = ride.id;
  sensors().forEach(addView);
  ride.classes.forEach(({ name, colour }, value) => addClass(value, `${value}`, name, colour));
  addClass(UNKNOWN, "x", "unknown (erases)", [255, 255, 255]);
  sensor = sensors().find((name) => name === kept.get("sensor")) ?? sensors()[0];
  label = Number(kept.get("label") ?? label);
  Object.assign($("#moment"), { min: ride.first, max: ride.last });
  await goTo(Number(kept.get("moment")) || ride.resume);
  refining = kept.get("refining") === "true" && openClicks() > 0;
  await chooseLandmark(kept.get("landmark") ?? "");
  showTools();
});

$("#moment").onchange = ({ target: { valueAsNumber } }) => inTurn(() => goTo(valueAsNumber));
for (const button of document.querySelectorAll("[data-do]")) {
  button.onclick = (event) => inTurn(async () => {
    if (landmark && CLASSES_ONLY.includes(button.dataset.do)) return say("That is for the classes: N goes back to them.", true);
    await actions[button.dataset.do](event.shiftKey ? 10 : 1);
    showTools();
  });
}
$("#landmarks [data-key]").onclick = () => { $("#landmarks input").focus(); $("#landmarks input").select(); };
$("#landmarks form").onsubmit = (event) => {
  event.preventDefault();
  $("#landmarks input").blur();
};
$("#landmarks input").onblur = ({ target: { value } }) => {
  if (value !== landmark) inTurn(() => chooseLandmark(value.trim()));
};
$("#landmarks input").onkeydown = ({ key, target }) => {
  if (key !== "Escape") return;
  target.value = landmark;  // what was typed does not count
  target.blur();
};
document.onkeydown = (event) => {
  if (event.target === $("#landmarks input")) return;
  let key = event.key.toLowerCase();
  if (key === "z" && event.shiftKey) key = "y";
  if (key === "escape") key = "n";
  const command = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
  const button = $(`[data-key="${CSS.escape(key)}"]`);
  if (!button || (command && key !== "z" && key !== "y")) return;
  event.preventDefault();
  if (!(event.repeat && waiting)) button.dispatchEvent(new MouseEvent("click", { shiftKey: event.shiftKey }));
};
