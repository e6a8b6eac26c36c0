// Pages work without this script. It keeps them current, and applies filters in place: both by
// fetching the page again and changing only what differs, so focus, scrolling and typing survive.

const main = document.querySelector("main");
let timer;
let request;

async function load(url, { fields = false } = {}) {
  clearTimeout(timer);
  request?.abort();
  const { signal } = (request = new AbortController());
  const started = performance.now();
  let isCurrent = false;
  try {
    const response = await fetch(url, { signal, headers: { Accept: "text/html" } });
    if (response.ok && !response.redirected) {
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      for (const unused of page.querySelectorAll("noscript")) unused.remove();
      morph(main, page.querySelector("main"), fields);
      isCurrent = true;
    } else if (fields) {
      location.reload(); // to show the error, or the login page
    }
  } catch (error) {
    if (signal.aborted) return;
  }
  document.querySelector("#offline").hidden = isCurrent;
  schedule(performance.now() - started);
}

// A page that is slow to make is asked for less often.
function schedule(cost = 0) {
  if (!main.dataset.refresh) return;
  const refresh = () => (document.hidden ? schedule() : load(location.href));
  timer = setTimeout(refresh, Math.max(1000 * main.dataset.refresh, 8 * cost));
}

// With `fields`, form fields take the new page's values too.
function morph(old, fresh, fields) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (!fields && old.isEqualNode(fresh)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || old.getAttribute(name) === value) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const { value, checked } = fresh;
  const named = new Map([...old.children].map((child) => [child.id, child]));
  let place = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    // An element with an id keeps its identity when others come or go before it.
    const twin = child.id ? named.get(child.id) : place?.id ? null : place;
    if (twin?.parentNode === old && twin.nodeName === child.nodeName) {
      while (place !== twin) place = removed(place);
      morph(twin, child, fields);
      place = twin.nextSibling;
    } else {
      old.insertBefore(child, place);
    }
  }
  while (place) place = removed(place);
  if (fields && old.matches("input, select")) Object.assign(old, { value, checked });
}

function removed(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

function visit(url) {
  if (url !== location.href) history.pushState(null, "", url);
  load(url, { fields: true });
}

function apply(form) {
  const url = new URL(location.pathname, location.href);
  url.search = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  visit(url.href);
}

addEventListener("change", ({ target }) => {
  if (target.form?.matches("[data-swap]")) apply(target.form);
});

addEventListener("submit", (event) => {
  if (!event.target.matches("[data-swap]")) return;
  event.preventDefault();
  apply(event.target);
});

addEventListener("click", (event) => {
  for (const menu of main.querySelectorAll(".menu[open]")) menu.open = menu.contains(event.target);
  const link = event.target.closest("a[data-swap]");
  if (!link || event.metaKey || event.ctrlKey || event.shiftKey) return;
  event.preventDefault();
  const section = link.closest("section, main");
  if (section.getBoundingClientRect().top < 0) section.scrollIntoView();
  visit(link.href);
});

addEventListener("keydown", ({ key }) => {
  const menu = key === "Escape" && main.querySelector(".menu[open]");
  if (!menu) return;
  menu.open = false;
  menu.querySelector("summary").focus();
});

// Following a link to a heading fires this too, and changes nothing that needs fetching.
addEventListener("popstate", () => {
  if (main.querySelector("[data-swap]")) load(location.href, { fields: true });
});

for (const unused of main.querySelectorAll("noscript")) unused.remove();
schedule();
