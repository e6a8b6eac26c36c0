// A formula that KaTeX cannot read stays as its source, with the reason as its title.
for (const element of document.querySelectorAll(".maths")) {
  const displayMode = element.classList.contains("display");
  const options = { displayMode, strict: "ignore", maxSize: 50 };
  try {
    // KaTeX escapes what it is given. Our policy forbids its style attributes, but not `.style`.
    const html = katex.renderToString(element.textContent, options);
    element.innerHTML = html.replaceAll(' style="', ' data-style="');
    for (const part of element.querySelectorAll("[data-style]")) part.style = part.dataset.style;
  } catch (error) {
    element.title = error.message;
  }
}
