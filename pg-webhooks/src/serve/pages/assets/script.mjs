// Sends forms without leaving the page, and shows times in the viewer's zone.

const SECONDS_OF_A_TOAST = 6;

/** @type {(selector: string, root?: ParentNode) => HTMLElement[]} */
const all = (selector, root = document) => Array.from(root.querySelectorAll(selector));

/** @type {(selector: string, root?: ParentNode) => HTMLElement | null} */
const first = (selector, root = document) => root.querySelector(selector);

/** @type {(root: ParentNode) => HTMLInputElement[]} */
const timeInputs = (root) => Array.from(root.querySelectorAll("input[type=datetime-local]"));

/** @type {Record<string, Intl.DateTimeFormatOptions>} */
const STYLES = {
  clock: { hour: "numeric", minute: "2-digit" },
  date: { month: "short", day: "numeric" },
  full: { month: "short", day: "numeric", hour: "numeric", minute: "2-digit", second: "2-digit" },
  long: { dateStyle: "medium", timeStyle: "long" },
  year: { dateStyle: "medium", timeStyle: "medium" },
};
const formats = Object.fromEntries(
  Object.entries(STYLES).map(([name, style]) => [name, new Intl.DateTimeFormat(undefined, style)]),
);

/** @param {ParentNode} root */
function localize(root) {
  for (const element of all("time", root)) {
    const time = new Date(element.getAttribute("datetime") ?? "");
    const usual = time.getFullYear() === new Date().getFullYear() ? "full" : "year";
    element.textContent = formats[element.dataset.style ?? usual].format(time);
    element.title = formats.long.format(time);
  }
  for (const tip of all("[data-time]", root)) {
    tip.prepend(`From ${formats.long.format(new Date(tip.dataset.time ?? ""))}\n`);
  }
  for (const input of timeInputs(root).filter((input) => input.value)) {
    const time = new Date(`${input.value}Z`);
    input.value = new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
  }
}

/** @type {(url: string, options?: RequestInit) => Promise<{response: Response, page: Document}>} */
async function load(url, options) {
  const response = await fetch(url, options);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  // A proxy answers with a page of its own while the program is away.
  if (!first("#main", page)) throw new Error(`HTTP ${response.status}`);
  localize(page);
  return { response, page };
}

/** @param {Document} page */
function swapIn(page) {
  document.title = page.title;
  first("#main")?.replaceChildren(...(first("#main", page)?.childNodes ?? []));
}

/** Loads a page in place of this one. Returns the reply that says why, if it cannot. @param {string} url */
async function refresh(url) {
  const { response, page } = await load(url || location.href);
  if (!response.ok) return first("[data-reply]", page);
  const top = url ? 0 : scrollY;
  swapIn(page);
  scrollTo(0, top);
  // Replacing the entry keeps Back from leading to a form that has been sent.
  if (url) history.replaceState(null, "", url);
  return null;
}

/** @type {(reply: HTMLElement, afterwards: () => void) => void} */
function show(reply, afterwards) {
  const title = Object.assign(document.createElement("h2"), { textContent: first("h1", reply)?.textContent });
  first("h1", reply)?.replaceWith(title);
  if (reply.dataset.reply === "dialog") {
    const dialog = document.createElement("dialog");
    dialog.setAttribute("aria-label", title.textContent ?? "");
    dialog.append(reply);
    dialog.addEventListener("close", () => {
      dialog.remove();
      afterwards();
    });
    document.body.append(dialog);
    dialog.showModal();
    return;
  }
  all("[data-dismiss]", reply).forEach((link) => (link.textContent = "Close"));
  first("#toasts")?.replaceChildren(reply);
  if (!reply.classList.contains("failure")) setTimeout(() => reply.remove(), SECONDS_OF_A_TOAST * 1000);
  afterwards();
}

/** @param {string} text */
function showFailure(text) {
  const reply = Object.assign(document.createElement("div"), { className: "reply failure" });
  reply.append(Object.assign(document.createElement("p"), { textContent: text }));
  first("#toasts")?.replaceChildren(reply);
}

/** Runs one request at a time for a control, and marks it meanwhile.
 * @type {(control: HTMLElement, work: () => Promise<void>) => Promise<void>} */
async function whileBusy(control, work) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  first("#toasts")?.replaceChildren();
  try {
    await work();
  } catch {
    control.closest("dialog")?.close();
    showFailure("The server could not be reached. Check your connection, and whether your change was made.");
  } finally {
    control.ariaBusy = null;
  }
}

/** @type {(form: HTMLFormElement, more?: Record<string, string>) => Promise<void>} */
async function send(form, more = {}) {
  const fields = Array.from(new FormData(form), ([name, value]) => [name, String(value)]);
  const body = new URLSearchParams([...Object.entries(more), ...fields]);
  const { response, page } = await load(form.action, { method: "POST", body });
  if (response.redirected) return location.replace(response.url);
  const reply = first("[data-reply]", page);
  // Whatever happens to the page beneath, the reply may hold a secret that exists nowhere else.
  if (reply?.dataset.then !== undefined) await refresh(reply.dataset.then).catch(() => null);
  form.closest("dialog")?.close();
  if (reply) return show(reply, () => refocus(form));
  swapIn(page);
  (first("[aria-invalid]") ?? first("#main [role=alert]"))?.focus();
}

/** A refresh has replaced the button that was pressed. @param {HTMLFormElement} form */
function refocus(form) {
  if (document.activeElement !== document.body) return;
  const twin = Array.from(document.forms).find((other) => other.action === form.action);
  (twin?.querySelector("button") ?? first("#main"))?.focus({ preventScroll: true });
}

function signInFromLink() {
  const [form, token] = [first("#sign-in"), location.hash.slice(1)];
  if (!(form instanceof HTMLFormElement) || !token || token === "main") return;
  history.replaceState(null, "", location.pathname);
  whileBusy(form, () => send(form, { token, link: "yes" }));
}

/** @param {HTMLElement} button */
async function copy(button) {
  try {
    await navigator.clipboard.writeText(JSON.parse(button.dataset.copy ?? ""));
    button.textContent = "Copied";
  } catch {
    // Plain HTTP has no clipboard, and neither has a frame that was not allowed one.
    getSelection()?.selectAllChildren(button.closest(".code, .secret")?.querySelector("code") ?? button);
    button.textContent = "Selected: copy it now";
  }
  setTimeout(() => (button.textContent = "Copy"), 3000);
}

/** What a click does, by the attribute of the control. @type {Record<string, (control: HTMLElement) => unknown>} */
const CLICKS = {
  "data-copy": copy,
  "data-add"(button) {
    const template = /** @type {HTMLTemplateElement} */ (button.previousElementSibling);
    template.before(template.content.cloneNode(true));
    template.previousElementSibling?.querySelector("input")?.focus();
  },
  "data-remove"(button) {
    first("[data-add]", button.closest(".pairs") ?? button)?.focus();
    button.closest(".pair")?.remove();
  },
  "data-tick"(button) {
    const boxes = button.closest(".types")?.querySelectorAll("input");
    boxes?.forEach((box) => (box.checked = button.dataset.tick === "all"));
  },
  "data-dismiss"(link) {
    if (link.closest("#main")) location.assign(link.getAttribute("href") ?? "");
    else if (link.closest("dialog")) link.closest("dialog")?.close();
    else link.closest(".reply")?.remove();
  },
  "data-refresh": (link) =>
    whileBusy(link, async () => {
      history.replaceState(null, "", link.getAttribute("href"));
      const failure = await refresh("");
      if (failure) show(failure, () => {});
      first("[data-refresh]")?.focus({ preventScroll: true });
    }),
};

document.addEventListener("click", (event) => {
  if (!(event.target instanceof Element)) return;
  // The second half of a double click may land on a button that the first half has put there.
  if (event.detail > 1 && event.target.closest("form[method=post] button:not([type]), dialog .actions a")) {
    return event.preventDefault();
  }
  for (const [attribute, act] of Object.entries(CLICKS)) {
    const control = event.target.closest(`[${attribute}]`);
    if (control instanceof HTMLElement) {
      event.preventDefault();
      act(control);
    }
  }
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form instanceof HTMLFormElement && form.method === "post") {
    event.preventDefault();
    whileBusy(form, () => send(form));
  }
});

document.addEventListener(
  "formdata",
  (event) => {
    const form = /** @type {HTMLFormElement} */ (event.target);
    const fields = /** @type {FormDataEvent} */ (event).formData;
    for (const input of timeInputs(form).filter((input) => input.value)) {
      fields.set(input.name, new Date(input.value).toISOString());
    }
    for (const [name, value] of form.method === "get" ? Array.from(fields) : []) {
      if (!value) fields.delete(name);
    }
  },
  { capture: true },
);

// A browser may keep the page whole for Back, with any secret in it.
addEventListener("pagehide", () => all("dialog").forEach((dialog) => dialog.remove()));
addEventListener("hashchange", signInFromLink);
localize(document);
signInFromLink();
