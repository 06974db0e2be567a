// What the data- attributes do. Pages work without any of it, only with more page loads.

import { announce, load, place, swap, toast } from "./fragments.js";

const TYPING_PAUSE = 350;
const MARGIN = 8;
const timers = new WeakMap();

function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

// data-post="URL" data-target="#id" posts the surrounding form; data-on lists when: click, input, change, load.
function post(element, trigger) {
  if (!(element.dataset.on ?? "click").split(" ").includes(trigger)) return false;
  const send = () => {
    const body = new URLSearchParams(new FormData(element.closest("form")));
    if (element.matches("button[name]")) body.append(element.name, element.value);
    swap(document.querySelector(element.dataset.target), element.dataset.post, body);
  };
  clearTimeout(timers.get(element));
  timers.set(element, setTimeout(() => element.isConnected && send(), trigger === "input" ? TYPING_PAUSE : 0));
  return true;
}

on("click", "[data-post]", (element, event) => post(element, "click") && event.preventDefault());
for (const type of ["input", "change"]) {
  document.addEventListener(type, (event) => {
    for (const element of event.composedPath()) if (element.dataset?.post) post(element, type);
  });
}

// data-poll="SECONDS" refreshes an element from data-src or this page, until it comes back without the attribute.
function poll(element) {
  const inUse = () =>
    document.hidden ||
    element.querySelector(":popover-open, :is(input, select, textarea):focus, :focus-visible") ||
    [...element.querySelectorAll('[type="checkbox"]')].some((box) => box.checked !== box.defaultChecked) ||
    (!getSelection().isCollapsed && element.contains(getSelection().anchorNode));
  setTimeout(async () => {
    if (!element.isConnected) return;
    // A poll that fails is tried again at the next turn.
    const answer = inUse() ? null : await load(element.dataset.src ?? location.href).catch(() => null);
    if (answer?.getElementById(element.id) && element.isConnected && !inUse()) place(element, answer);
    else poll(element);
  }, element.dataset.poll * 1000);
}

function start(root) {
  const within = (selector) => [root, ...root.querySelectorAll(selector)].filter((each) => each.matches(selector));
  within("[data-poll]").forEach(poll);
  within("[data-post]").forEach((element) => post(element, "load"));
  within("[data-without-script]").forEach((element) => (element.hidden = true));
}

document.addEventListener("swapped", (event) => start(event.target));
start(document.body);
document.querySelector('[aria-invalid="true"]')?.focus();

// A link or a form marked data-dialog shows its page's confirmation without leaving this one.
async function ask(url) {
  try {
    const content = (await load(url)).querySelector("[data-dialog-content]");
    if (!content) return location.assign(url);
    const dialog = document.getElementById("dialog");
    content.querySelector("h1").id = "dialog-title";
    dialog.replaceChildren(content);
    dialog.showModal();
    announce(content);
  } catch (error) {
    toast(error.message);
  }
}

on("click", "a[data-dialog]", (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  ask(link.href);
});

on("submit", "form[data-dialog]", (form, event) => {
  event.preventDefault();
  ask(`${event.submitter?.getAttribute("formaction") ?? form.action}?${new URLSearchParams(new FormData(form))}`);
});

on("click", "dialog [data-close]", (button, event) => {
  event.preventDefault();
  button.closest("dialog").close();
});

on("change", "[data-autosubmit]", (_, event) => event.target.form?.requestSubmit());

// A double click must not queue two runs.
on("submit", 'form[method="post"]', (form, event) => {
  if (event.timeStamp - (form.dataset.submitted ?? -Infinity) < 1000) event.preventDefault();
  else form.dataset.submitted = event.timeStamp;
});

// A menu opens under its button, or above it where there is no room.
on("click", "[popovertarget]", (button) => {
  const menu = button.popoverTargetElement;
  if (!menu.matches(".menu")) return;
  requestAnimationFrame(() => {
    const anchor = button.getBoundingClientRect();
    const fits = anchor.bottom + menu.offsetHeight + MARGIN < innerHeight;
    const top = fits ? anchor.bottom + 4 : anchor.top - menu.offsetHeight - 4;
    const left = anchor.right - menu.offsetWidth;
    menu.style.margin = "0";
    menu.style.inset = `${Math.max(MARGIN, top)}px auto auto ${Math.max(MARGIN, left)}px`;
  });
});
