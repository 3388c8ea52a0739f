"use strict";

/** Makes `old` look like `fresh` by changing only what differs, so that focus, scrolling and selection survive. */
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  copyAttributes(old, fresh);
  if (!old.hasAttribute("data-keep")) morphChildren(old, fresh);
}

function copyAttributes(old, fresh) {
  const isReaders = (name) => ["open", "aria-busy", "aria-disabled"].includes(name);
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !isReaders(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value && !isReaders(name)) old.setAttribute(name, value);
  }
}

/** Children are paired by key, and otherwise by kind and order. */
function morphChildren(old, fresh) {
  const identity = (node) => `${node.nodeName} ${node.id || node.dataset?.key || ""} ${node.dataset?.keep}`;
  const unused = new Map();
  for (const child of [...old.childNodes].reverse()) {
    if (!unused.has(identity(child))) unused.set(identity(child), []);
    unused.get(identity(child)).push(child);
  }
  const pairs = [...fresh.childNodes].map((child) => [unused.get(identity(child))?.pop(), child]);
  for (const child of [...unused.values()].flat()) child.remove();
  let cursor = old.firstChild;
  for (const [match, child] of pairs) {
    // Moving an element drops its focus, so it is the blank text before it that gives way.
    while (match?.nodeType === Node.ELEMENT_NODE && cursor?.nodeType === Node.TEXT_NODE) {
      const skipped = cursor;
      cursor = cursor.nextSibling;
      skipped.remove();
    }
    if (match && match === cursor) cursor = cursor.nextSibling;
    else old.insertBefore(match ?? child, cursor);
    if (match) morph(match, child);
  }
}

function parsed(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  localiseTimes(template.content);
  return template.content;
}

const TIME_FORMAT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

function localiseTimes(root) {
  for (const time of root.querySelectorAll("time")) time.textContent = TIME_FORMAT.format(new Date(time.dateTime));
}
