// The server renders every page. This sends forms to the API, and keeps what is on the page up to date.
//
// On a form:
//   data-api      "METHOD /path". A {name} in the path is that field's value.
//   data-changes  Send only the fields that were changed.
//   data-confirm  Ask this first.
//   data-then     Go here afterwards. A {name} is that field of the answer. Without it, this page is loaded again.
//   data-done     Say this afterwards.
//   data-reveal   Show this field of the answer, once.
// On a field: data-optional leaves it out if blank, data-list splits it, and data-json parses it.
// On anything else: data-live is kept up to date, and data-follow names a run whose events do that sooner.

const POLL_MS = 4000;
const STREAM_RETRY_MS = 1000;
const OFFLINE = document.getElementById("toast")?.dataset.offline ?? "";

/** @typedef {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement | HTMLButtonElement} Field */
/** @typedef {Record<string, unknown>} Fields */

/** @type {{ run: string, events: EventSource, html: string } | undefined} */
let followed;
/** What the server last sent for each live part, by id. @type {Map<string, string>} */
const rendered = new Map();
let refreshes = 0;
let toastTimer = 0;

/** @param {string} text */
function toast(text) {
  const box = document.getElementById("toast");
  if (!box) return;
  box.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => box.replaceChildren(), 6000);
}

/** @param {File} file @returns {Promise<{ name: string, data: string }>} */
function encode(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, data: String(reader.result).split(",").pop() ?? "" });
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

/** @param {Field} field */
function isChanged(field) {
  if (field instanceof HTMLButtonElement) return true;
  if (field instanceof HTMLSelectElement)
    return [...field.options].some((each) => each.selected !== each.defaultSelected);
  if (field instanceof HTMLInputElement && field.type === "checkbox") return field.checked !== field.defaultChecked;
  return field.value !== field.defaultValue;
}

/** @param {Field} field @returns {Promise<unknown>} */
async function read(field) {
  if (field instanceof HTMLInputElement) {
    if (field.type === "checkbox") return field.checked;
    if (field.type === "number") return field.value === "" ? null : field.valueAsNumber;
  }
  if ("list" in field.dataset) return field.value.split(/[\s,、]+/).filter(Boolean);
  if ("json" in field.dataset) return JSON.parse(field.value);
  return "optional" in field.dataset && field.value === "" ? undefined : field.value;
}

/** @param {HTMLFormElement} form @param {HTMLElement | null} submitter */
async function fieldsOf(form, submitter) {
  /** @type {Fields} */
  const fields = {};
  for (const field of /** @type {NodeListOf<Field>} */ (form.querySelectorAll("[name]"))) {
    const isOtherButton = field instanceof HTMLButtonElement && field !== submitter;
    if (!isOtherButton && (isChanged(field) || !("changes" in form.dataset))) fields[field.name] = await read(field);
  }
  return fields;
}

/** Takes the values that it uses out of `fields`. @param {string} template @param {Fields} fields */
function fill(template, fields) {
  return template.replace(/\{(\w+)\}/g, (_, name) => {
    const value = String(fields[name]);
    delete fields[name];
    return encodeURIComponent(value);
  });
}

/** @param {HTMLFormElement} form @param {Fields} fields @returns {Promise<Fields>} */
async function send(form, fields) {
  const [method, template = ""] = (form.dataset.api ?? "").split(" ");
  const token = document.querySelector("meta[name=csrf-token]")?.getAttribute("content") ?? "";
  const headers = { "content-type": "application/json", "x-csrf-token": token };
  const response = await fetch(fill(template, fields), { method, headers, body: JSON.stringify(fields) }).catch(() => {
    throw new Error(OFFLINE);
  });
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(answer.error ?? `HTTP ${response.status}`);
  return answer;
}

/** @param {HTMLFormElement} form @param {Fields} answer */
async function goOn(form, answer) {
  const { then, done, reveal } = form.dataset;
  if (then) {
    form.reset();
    return location.assign(fill(then, answer));
  }
  getSelection()?.removeAllRanges();
  await refresh(form.closest("[data-live]") ? undefined : form);
  if (done) toast(done);
  const dialog = document.querySelector("dialog");
  const box = dialog?.querySelector("textarea");
  if (reveal && answer[reveal] && dialog && box) {
    box.value = String(answer[reveal]);
    dialog.showModal();
    box.select();
  }
}

/** Puts `fresh` in the place of what `part` holds, and keeps the focus and what is unfolded. @param {Element} part @param {Element} fresh */
function swap(part, fresh) {
  const focusable = () => [...part.querySelectorAll("a[href], button, summary, input, textarea, select")];
  const focused = document.activeElement;
  const position = focused ? focusable().indexOf(focused) : -1;
  const open = [...part.querySelectorAll("details[open][id]")].map((details) => details.id);
  part.replaceChildren(...fresh.childNodes);
  for (const id of open) document.getElementById(id)?.setAttribute("open", "");
  if (position < 0) return;
  // Only the same control gets it back. Another's Approve button must not slip under the Enter key.
  const key = (/** @type {Element | null} */ each) =>
    `${each?.closest("form")?.dataset.api} ${each?.getAttribute("href")} ${each?.textContent}`;
  const same = [focusable()[position], ...focusable()].find((each) => each && key(each) === key(focused));
  const next = same ?? document.querySelector("#composer textarea") ?? document.getElementById("main");
  if (next instanceof HTMLElement) next.focus({ preventScroll: true });
}

/** Loads the live parts again, or after the form `sent`, the whole page. @param {HTMLFormElement} [sent] */
async function refresh(sent) {
  const turn = ++refreshes;
  const response = await fetch(location.href).catch(() => undefined);
  if (!response || response.status >= 500) return toast(OFFLINE);
  if (!response.ok) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (turn !== refreshes && !sent) return;
  // Signed out. A text that is being written stays, until its form says so.
  if (response.redirected) return unsent().length > 0 ? undefined : location.reload();
  const [main, freshMain] = [document.getElementById("main"), page.getElementById("main")];
  if (sent && main && freshMain) {
    keepUnsent(sent, freshMain);
    swap(main, freshMain);
    noteRendered();
  }
  for (const fresh of page.querySelectorAll("[data-live]")) {
    const part = document.getElementById(fresh.id);
    const isSelecting = part && getSelection()?.type === "Range" && getSelection()?.containsNode(part, true);
    if (!part || isSelecting || rendered.get(fresh.id) === fresh.innerHTML) continue;
    rendered.set(fresh.id, fresh.innerHTML);
    swap(part, fresh);
  }
  follow();
}

/** The forms with changes in them. */
function unsent() {
  const forms = /** @type {NodeListOf<HTMLFormElement>} */ (document.querySelectorAll("main form[data-api]"));
  const typed = (/** @type {Element} */ form) =>
    /** @type {NodeListOf<Field>} */ (form.querySelectorAll("input, textarea, select"));
  return [...forms].filter((form) => [...typed(form)].some(isChanged));
}

/** Sending one form must not lose what is typed in another. @param {HTMLFormElement} sent @param {Element} fresh */
function keepUnsent(sent, fresh) {
  const twins = [...fresh.querySelectorAll("form")];
  for (const form of unsent().filter((form) => form !== sent)) {
    twins.find((twin) => twin.dataset.api === form.dataset.api && twin.className === form.className)?.replaceWith(form);
  }
}

function noteRendered() {
  for (const part of document.querySelectorAll("[data-live]")) rendered.set(part.id, part.innerHTML);
}

function showDraft() {
  const draft = document.querySelector("[data-draft]");
  // The server made this HTML, as it does for a finished reply.
  if (draft && followed && draft.innerHTML !== followed.html) draft.innerHTML = followed.html;
}

/** A browser has only six connections to a host, so a hidden tab gives its stream up. */
function follow() {
  const run = document.hidden ? undefined : document.querySelector("[data-follow]")?.getAttribute("data-follow");
  if (run === followed?.run) return showDraft();
  followed?.events.close();
  followed = undefined;
  if (!run) return;
  const own = { run, events: new EventSource(`/api/v1/runs/${run}/events?html=true`), html: "" };
  followed = own;
  let timer = 0;
  const refreshSoon = () => {
    clearTimeout(timer);
    timer = setTimeout(refresh, 30);
  };
  own.events.addEventListener("text", (event) => {
    own.html = JSON.parse(event.data).html;
    showDraft();
  });
  own.events.addEventListener("step", refreshSoon);
  own.events.addEventListener("status", refreshSoon);
  own.events.addEventListener("end", () => own.events.close());
  own.events.addEventListener("error", () => {
    own.events.close();
    if (followed === own) followed = undefined;
    setTimeout(refresh, STREAM_RETRY_MS);
  });
}

/** @param {string} name @param {string} value */
function remember(name, value) {
  // biome-ignore lint/suspicious/noDocumentCookie: the Cookie Store API is only for HTTPS
  document.cookie = `${name}=${value}; Path=/; Max-Age=31536000; SameSite=Lax`;
}

/** @param {HTMLFormElement} form @param {unknown} error */
function showFailure(form, error) {
  const [output, why] = [form.querySelector("output"), error instanceof Error ? error.message : String(error)];
  if (output) output.textContent = why;
  else toast(why);
}

/** The box for messages is free for the next one at once, and gets back any that could not be sent. @param {HTMLFormElement} form */
function compose(form) {
  const [box, picker, list] = [
    form.querySelector("textarea"),
    form.querySelector("input"),
    document.getElementById("attached"),
  ];
  if (!box || !picker || !list) return;
  /** @type {File[]} */
  let files = [];
  let sending = Promise.resolve();
  // Sent again unchanged, a message keeps its id, so it is not answered twice.
  let failed = { text: "", id: "" };

  const attach = (/** @type {File[]} */ all) => {
    files = all;
    const chips = files.map((file) => {
      const chip = Object.assign(document.createElement("button"), {
        type: "button",
        className: "quiet",
        textContent: `${file.name} ×`,
      });
      chip.ariaLabel = `${list.dataset.remove}: ${file.name}`;
      chip.onclick = () => {
        attach(files.filter((other) => other !== file));
        box.focus();
      };
      return chip;
    });
    list.replaceChildren(...chips);
  };
  const deliver = async (/** @type {string} */ text, /** @type {File[]} */ own) => {
    const id = text === failed.text && failed.id ? failed.id : crypto.getRandomValues(new Uint32Array(4)).join("-");
    try {
      await send(form, { id, text, attachments: await Promise.all(own.map(encode)) });
      failed = { text: "", id: "" };
      // Among earlier messages, the new one would not show.
      history.replaceState(null, "", location.pathname);
    } catch (error) {
      failed = { text, id };
      box.value = [text, box.value].filter(Boolean).join("\n");
      attach([...own, ...files]);
      return showFailure(form, error);
    }
    await refresh();
    document.getElementById("log")?.scrollTo(0, 0);
  };

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const [text, own] = [box.value, files];
    if (text.trim() === "" && own.length === 0) return;
    box.value = "";
    attach([]);
    form.querySelector("output")?.replaceChildren();
    sending = sending.then(() => deliver(text, own)).catch((error) => showFailure(form, error));
  });
  box.addEventListener("keydown", (event) => {
    // Enter also ends the choice of a kanji, which Safari reports only by the key code. A phone has no Shift+Enter.
    const isComposing = event.isComposing || event.keyCode === 229;
    if (event.key !== "Enter" || event.shiftKey || isComposing || matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    form.requestSubmit();
  });
  picker.addEventListener("change", () => {
    attach([...files, ...(picker.files ?? [])]);
    picker.value = "";
  });
  box.addEventListener("paste", ({ clipboardData }) => {
    if (clipboardData && !clipboardData.types.includes("text/plain")) attach([...files, ...clipboardData.files]);
  });
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || !form.dataset.api || event.defaultPrevented) return;
  event.preventDefault();
  if (form.ariaBusy === "true" || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  form.ariaBusy = "true";
  form.querySelector("output")?.replaceChildren();
  try {
    await goOn(form, await send(form, await fieldsOf(form, event.submitter)));
  } catch (error) {
    showFailure(form, error);
  } finally {
    form.ariaBusy = null;
  }
});

addEventListener("beforeunload", (event) => {
  const texts = /** @type {NodeListOf<HTMLTextAreaElement>} */ (document.querySelectorAll("main textarea"));
  if ([...texts].some(isChanged)) event.preventDefault();
});

document.addEventListener("click", (event) => {
  const button = event.target instanceof Element ? event.target.closest("button") : null;
  if (button?.dataset.lang) {
    remember("banto_lang", button.dataset.lang);
    location.reload();
  } else if (button?.id === "theme") {
    const root = document.documentElement;
    const isDark = root.dataset.theme
      ? root.dataset.theme === "dark"
      : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = isDark ? "light" : "dark";
    remember("banto_theme", root.dataset.theme);
  }
});

const composer = document.querySelector("form#composer");
if (composer instanceof HTMLFormElement) compose(composer);

const linkToken = document.getElementById("link-token");
if (linkToken instanceof HTMLInputElement && location.hash) linkToken.value = location.hash.slice(1);

document.querySelector("dialog")?.addEventListener("close", () => {
  for (const box of document.querySelectorAll("dialog textarea")) /** @type {HTMLTextAreaElement} */ (box).value = "";
});
// On a phone the menu scrolls sideways.
const current = document.querySelector(".side [aria-current]");
if (current instanceof HTMLElement) current.parentElement?.scrollTo(current.offsetLeft - innerWidth / 3, 0);

if (document.querySelector("[data-live]")) {
  noteRendered();
  follow();
  setInterval(() => document.hidden || refresh(), POLL_MS);
  document.addEventListener("visibilitychange", () => (document.hidden ? follow() : refresh()));
}
