"use strict";

const script = document.currentScript;
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

document.cookie = `zone=${encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone)}; path=/; max-age=31536000; samesite=lax`;

// htmx is fetched once the page has loaded, so that a CDN that hangs delays nothing.
addEventListener("load", () => {
  const htmx = Object.assign(document.createElement("script"), {
    src: script.dataset.htmx,
    integrity: script.dataset.htmxIntegrity,
    crossOrigin: "anonymous",
    onload: () => document.documentElement.classList.add("has-htmx"),
  });
  document.head.append(htmx);
});

function notify(html) {
  document.getElementById("notices").innerHTML = html;
}

function notifyFailure() {
  notify('<div class="note bad" data-offline>Tellrun does not answer. What you typed is still here; try again in a moment.</div>');
}

function clearFailure() {
  all("[data-offline]").forEach((notice) => notice.remove());
}

function showWaiting(count) {
  if (count !== null) all(".count").forEach((badge) => (badge.textContent = count));
}

// Returns a function that puts back what the person had opened, typed and focused in a region.
function remember(region) {
  const open = all("details[open][id]", region).map((details) => details.id);
  const typed = all("input[id]:not([type=hidden], [type=checkbox]), textarea[id], select[id]", region)
    .filter((field) => field.value !== field.defaultValue)
    .map((field) => [field.id, field.value]);
  const focusable = "a, button, summary, input, select, textarea";
  const identity = (element) => element.id || `${element.closest("[id]")?.id} ${element.textContent}`;
  const active = region.contains(document.activeElement) ? document.activeElement : null;
  const focused = active && identity(active);
  const caret = [active?.selectionStart, active?.selectionEnd];
  const { scrollX, scrollY } = window;
  return () => {
    for (const id of open) document.getElementById(id)?.setAttribute("open", "");
    for (const [id, value] of typed) Object.assign(document.getElementById(id) ?? {}, { value });
    const successor = focused && all(focusable).find((element) => identity(element) === focused);
    successor?.focus({ preventScroll: true });
    if (caret[0] != null) successor?.setSelectionRange(...caret);
    scrollTo(scrollX, scrollY);
  };
}

// A button that is replaced between press and release gets no click. The next poll makes up for a skipped one.
const isPressed = (region) => region.matches(":active");

let restore = null;

document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  const { xhr } = detail;
  if (xhr.status >= 400) {
    // Tellrun's own refusals are fragments that are meant to be shown. A proxy's error page is not.
    detail.shouldSwap = xhr.getResponseHeader("Content-Security-Policy") !== null;
    detail.isError = false;
    if (!detail.shouldSwap) notifyFailure();
  } else clearFailure();
  showWaiting(xhr.getResponseHeader("Tellrun-Waiting"));
  const address = xhr.getResponseHeader("Content-Location");
  if (address) history.replaceState(null, "", address);
  const polled = detail.requestConfig.elt.matches("[data-live]");
  if (polled && isPressed(detail.target)) detail.shouldSwap = false;
  restore = polled && detail.shouldSwap ? remember(detail.target) : null;
});
document.addEventListener("htmx:afterSwap", ({ target }) => {
  restore?.();
  restore = null;
  if (target.id !== "result") return;
  const { top } = target.getBoundingClientRect();
  if (top < 0 || top > innerHeight - 80) target.scrollIntoView();
});
document.addEventListener("htmx:sendError", notifyFailure);

async function refreshWithoutHtmx(region) {
  try {
    const response = await fetch(region.getAttribute("hx-get"), { headers: { "HX-Request": "true" } });
    const html = await response.text();
    if (response.headers.has("HX-Retarget")) return notify(html);
    if (!response.ok) return notifyFailure();
    clearFailure();
    showWaiting(response.headers.get("Tellrun-Waiting"));
    if (response.status === 204 || !region.isConnected || window.htmx || isPressed(region)) return;
    const putBack = remember(region);
    region.outerHTML = html;
    putBack();
  } catch {
    notifyFailure();
  }
}

(async function poll() {
  let region;
  while (!window.htmx && (region = document.querySelector("[data-live]"))) {
    await new Promise((resolve) => setTimeout(resolve, Number(region.dataset.live)));
    await refreshWithoutHtmx(region);
  }
})();

// Searching a picker without htmx sends the whole form, which comes back with all that was typed.
function find(form) {
  form.append(Object.assign(document.createElement("input"), { type: "hidden", name: "action", value: "find" }));
  HTMLFormElement.prototype.submit.call(form);
}

// Without htmx nothing brings a new verdict, and the old one would be wrong.
document.addEventListener("change", ({ target }) => {
  const standing = document.getElementById("standing");
  if (standing && !window.htmx && target.closest("#configuration_uid, #pickers")) {
    standing.innerHTML = '<p class="note quiet">Press Preview to check this against the ceiling.</p>';
  }
});

// A model's name belongs to its provider.
document.addEventListener("change", ({ target }) => {
  if (target.id !== "provider_uid") return;
  const listed = all(`#models [data-provider="${target.value}"]`).map((option) => option.value);
  const { model } = target.form.elements;
  if (listed.length && !listed.includes(model.value)) model.value = listed.length === 1 ? listed[0] : "";
  const more = listed.length > 5 ? " and others" : "";
  document.getElementById("model-hint").textContent = listed.length ? `It lists ${listed.slice(0, 5).join(", ")}${more}.` : "";
});

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-find]")) find(target.form);
});

document.addEventListener("keydown", (event) => {
  const { form } = event.target;
  if (event.key !== "Enter" || !form) return;
  if (event.ctrlKey || event.metaKey) {
    form.querySelector("[data-default]")?.click();
  } else if (event.target.matches(".picker input")) {
    event.preventDefault();
    if (!window.htmx && event.target.type === "search") find(form);
  } else if (event.target.matches("#not_before")) {
    event.preventDefault();
    form.querySelector("[value=queue]").click();
  }
});
