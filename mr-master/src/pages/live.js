// @ts-check
// Keeps a page current, checks the form as it is typed, and asks before a job is cancelled.
"use strict";

/**
 * Makes `shown` like `fresh` with few changes, so that focus, selection and open details stay.
 * @param {Node} shown
 * @param {Node} fresh
 */
function patch(shown, fresh) {
  if (!(shown instanceof Element && fresh instanceof Element)) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    value === null ? shown.removeAttribute(name) : shown.setAttribute(name, value);
  }
  const key = (/** @type {Node} */ node) => node.nodeName + (node instanceof Element ? node.id : "");
  const wanted = [...fresh.childNodes];
  const keys = new Set(wanted.map(key));
  [...shown.childNodes].filter((child) => !keys.has(key(child))).forEach((child) => child.remove());
  wanted.forEach((child, at) => {
    const current = shown.childNodes[at] ?? null;
    current && key(current) === key(child) ? patch(current, child) : shown.insertBefore(child, current);
  });
  [...shown.childNodes].slice(wanted.length).forEach((child) => child.remove());
}

async function refresh() {
  const main = document.querySelector("main[data-live]");
  if (!main) return;
  if (!document.hidden) {
    const html = await fetch(location.href).then((answer) => answer.text()).catch(() => "");
    const fresh = new DOMParser().parseFromString(html, "text/html").querySelector("main");
    document.getElementById("offline")?.toggleAttribute("hidden", fresh !== null);
    if (fresh) patch(main, fresh);
  }
  setTimeout(refresh, 500);
}
setTimeout(refresh, 500);

let checks = 0;
document.addEventListener("input", async ({ target }) => {
  if (!(target instanceof HTMLInputElement)) return;
  const check = ++checks;
  await new Promise((resume) => setTimeout(resume, 150));
  if (check !== checks) return;
  const fields = [...document.querySelectorAll("input")];
  const query = new URLSearchParams(fields.map((field) => [field.name, field.value]));
  /** @type {Record<string, string>} */
  const complaints = await (await fetch(`/export/check?${query}`)).json();
  for (const field of check === checks ? fields : []) {
    const complaint = field.value || field === target ? complaints[field.name] : "";
    field.setAttribute("aria-invalid", String(complaint !== ""));
    document.getElementById(`${field.name}-complaint`)?.replaceChildren(complaint);
  }
});

document.addEventListener("submit", (event) => {
  const question = event.target instanceof HTMLElement && event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

const openTarget = () => document.querySelector("details:target")?.setAttribute("open", "");
addEventListener("hashchange", openTarget);
openTarget();
