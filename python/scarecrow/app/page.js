// The tab's side of the page. Gradio runs it with `element`, `server` and `upload` in scope.
// It records what is typed, sends all of it, and shows a reply only if nothing has changed since.

const TYPING_PAUSE_MS = 250;
const page = element.querySelector("#page");
const trouble = page.querySelector("#trouble");
const visitor = crypto.randomUUID();

let choices = {}; // those about the file, which another file resets
const lasting = {}; // those about the model
let file = null; // chosen, and yet to be uploaded
let action = null; // "train" or "stop", yet to be sent
let shown = {}; // each region's digest
let version = 0; // counts the changes to all of these
let syncing = false;
let timer;

// Edit a node in place to match another, which keeps the focus, the caret and the scroll position.
function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  const { value, checked } = fresh;
  for (const name of old.getAttributeNames()) {
    // Only the visitor closes a panel.
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const each of fresh.attributes) {
    if (old.getAttribute(each.name) !== each.value) old.setAttribute(each.name, each.value);
  }
  morphChildren(old, fresh);
  if (old.matches("select, input[type=text]") && old.value !== value) old.value = value;
  if (old.matches("input")) old.checked = checked;
}

function morphChildren(old, fresh) {
  const [olds, news] = [[...old.childNodes], [...fresh.childNodes]];
  news.forEach((node, index) => (olds[index] ? morph(olds[index], node) : old.append(node)));
  olds.slice(news.length).forEach((node) => node.remove());
}

function show(reply) {
  for (const region of page.querySelectorAll("[data-region]")) {
    if (region.id in reply.digests && !(region.id in reply.html)) continue;
    const template = document.createElement("template");
    template.innerHTML = (reply.html[region.id] ?? "").trim();
    morphChildren(region, template.content);
  }
  shown = reply.digests;
  page.classList.remove("stale");
  page.setAttribute("aria-busy", reply.training);
}

async function sendFile() {
  const sent = file;
  const uploaded = await upload(sent).catch(() => null);
  if (file !== sent) return; // something else was picked meanwhile
  file = null;
  if (uploaded) {
    choices = { ...choices, upload: uploaded.path };
  } else {
    [choices, action] = [{ upload: "failed" }, null]; // which names no file, so none is shown
    trouble.textContent = `${sent.name} could not be uploaded. The limit is ${page.dataset.limit}.`;
  }
}

// One request at a time, so that replies cannot overtake each other.
async function sync() {
  clearTimeout(timer);
  if (syncing) return;
  syncing = true;
  for (let again = true; again; ) {
    while (file) await sendFile();
    const sent = version;
    const request = { visitor, choices: { ...choices, ...lasting }, action, shown };
    action = null;
    const reply = await server.reply(request).catch(() => null);
    if (!reply?.digests) {
      page.classList.add("stale");
      trouble.textContent = "The server did not answer. See the terminal where it was started.";
      break;
    }
    if (sent === version) show(reply);
    again = sent !== version || reply.training;
  }
  syncing = false;
}

function changed(delay) {
  version += 1;
  trouble.textContent = "";
  page.classList.add("stale");
  page.setAttribute("aria-busy", true);
  clearTimeout(timer);
  timer = setTimeout(sync, delay);
}

page.addEventListener("input", ({ target }) => {
  if (target.type === "file") {
    if (!target.files.length) return;
    [file, choices, action] = [target.files[0], {}, null];
    target.value = ""; // or choosing the same file again would go unnoticed
  } else if (target.name === "example") {
    [file, choices, action] = [null, { example: target.value }, null];
  } else {
    const value = target.type === "checkbox" && !target.checked ? "" : target.value;
    (target.closest("[data-lasting]") ? lasting : choices)[target.name] = value;
  }
  // The region no longer shows what the server last sent for it.
  shown = { ...shown, [target.closest("[data-region]").id]: "edited" };
  changed(target.type === "text" ? TYPING_PAUSE_MS : 0);
});

page.addEventListener("click", ({ target }) => {
  // A button that was really disabled would drop the keyboard's focus.
  if (!target.dataset.action || target.getAttribute("aria-disabled") === "true") return;
  action = target.dataset.action;
  changed(0);
});

page.addEventListener("keydown", ({ key, target }) => {
  if (key === "Enter" && target.type === "text") changed(0);
});

sync();
