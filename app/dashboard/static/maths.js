// A formula that KaTeX cannot read stays as its source, with the reason as its title.
for (const element of document.querySelectorAll(".maths")) {
  const source = element.textContent;
  const displayMode = element.classList.contains("display");
  try {
    katex.render(source, element, { displayMode, strict: "ignore", maxSize: 50 });
  } catch (error) {
    element.textContent = source;
    element.title = error.message;
  }
}
