// Lays out the blocks of content.json (see blocks.py). Strings are shown, never evaluated.
#let data = json("content.json")
#let grey = luma(95)
#let verdict = data.blocks.find(it => it.kind == "banner")

#set document(title: data.title)
#set page(
  paper: "a4",
  margin: (x: 20mm, top: 18mm, bottom: 20mm),
  footer: context text(8.5pt, fill: grey)[
    calibkit #data.version · #verdict.headline #h(1fr) #counter(page).display("1 of 1", both: true)
  ],
)
#set text(font: ("Libertinus Serif", "DejaVu Sans"), size: 10.5pt, lang: "en", ligatures: false)
#set par(spacing: 0.95em)
#set list(spacing: 0.8em)
#show list: set block(below: 1.3em)
#show heading: set text(13pt)
#show heading: set block(above: 1.5em, below: 0.8em)
#show figure: set block(above: 1.2em, below: 1.4em)
#show figure.where(kind: table): set block(breakable: true)
#show figure.where(kind: table): set figure.caption(position: top)
#show figure.caption: it => block(width: 100%, sticky: it.position == top, align(left, text(9.5pt)[
  *#it.supplement #context it.counter.display(it.numbering).* #it.body
]))

// A long name or path may break anywhere, so that it stays on the page and in its column.
#let breakable(string, longest) = string.replace(
  regex("\\S{" + str(longest) + ",}"),
  found => found.text.clusters().join("\u{200b}"),
)
#let prose(string) = breakable(string, 70)
#let cell(string) = {
  let (first, ..notes) = breakable(string, 26).split("\n")
  first
  for note in notes { linebreak(); text(8pt, fill: grey, note) }
}

#let draw = (
  heading: it => heading(it.text),
  paragraph: it => par(prose(it.text)),
  banner: it => {
    let colour = rgb(data.tones.at(it.tone))
    block(width: 100%, inset: 10pt, fill: colour.lighten(92%), stroke: (left: 3pt + colour))[
      #text(14pt, weight: "bold", fill: colour.darken(15%), prose(it.headline)) \
      #prose(it.text)
    ]
  },
  bullets: it => {
    block(sticky: true, above: 1.2em, below: 0.7em, strong(it.title))
    list(..it.items.map(prose))
  },
  table: it => figure(caption: prose(it.caption), {
    set text(9pt, number-width: "tabular")
    table(
      columns: it.header.len(),
      align: it.align.clusters().map(side => (if side == "l" { left } else { right }) + top),
      inset: (x: 4.5pt, y: 3.2pt),
      stroke: none,
      fill: (_, row) => if calc.odd(row) { luma(246) },
      table.header(table.hline(stroke: 0.6pt), ..it.header.map(cell).map(strong), table.hline(stroke: 0.4pt)),
      ..it.rows.flatten().map(cell),
      table.hline(stroke: 0.6pt),
    )
  }),
  picture: it => figure(
    caption: prose(it.caption),
    image(it.file, width: it.width * calc.min(1in, 170mm / it.width, 220mm / it.height)),
  ),
)

#block(below: 1.1em, text(19pt, weight: "bold", breakable(data.title, 40)))
#for it in data.blocks { draw.at(it.kind)(it) }
