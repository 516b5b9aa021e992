"""Builders of minimal files in each format that `ingest` converts."""

import io
import zipfile

SCHEMA_ROOT = "http://schemas.openxmlformats.org"
OFFICE_SCHEMA = f"{SCHEMA_ROOT}/officeDocument/2006"
WORD_NAMESPACES = (
    f'xmlns:w="{SCHEMA_ROOT}/wordprocessingml/2006/main" xmlns:m="{OFFICE_SCHEMA}/math"'
)
SLIDE_NAMESPACES = (
    f'xmlns:p="{SCHEMA_ROOT}/presentationml/2006/main" xmlns:a="{SCHEMA_ROOT}/drawingml/2006/main"'
)
SHEET_NAMESPACE = f'xmlns="{SCHEMA_ROOT}/spreadsheetml/2006/main"'
RELATIONSHIP_NAMESPACE = f'xmlns:r="{OFFICE_SCHEMA}/relationships"'


def draw_text(x, y, text, size=11):
    return f"BT /F {size} Tf {x} {y} Td ({text}) Tj ET\n"


def draw_table(*rows, step=140):
    """Return PDF operators for a borderless table, with columns `step` points apart."""
    return "".join(
        draw_text(60 + step * column, 700 - 14 * row, cell)
        for row, cells in enumerate(rows)
        for column, cell in enumerate(cells)
        if cell
    )


def build_pdf(*pages, trailer="", page_entries=""):
    font = "<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    for page in pages:
        objects.append(
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources{font}"
            f"/Contents {len(objects) + 2} 0 R{page_entries}>>"
        )
        objects.append(f"<</Length {len(page)}>>\nstream\n{page}\nendstream")
    body, offsets = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        offsets += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    size = len(objects) + 1
    trailer_section = (
        f"trailer<</Size {size}/Root 1 0 R{trailer}>>\nstartxref\n{len(body)}\n%%EOF\n"
    )
    return f"{body}xref\n0 {size}\n{offsets}{trailer_section}".encode()


def build_zip(parts):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def build_relationships(**targets):
    elements = "".join(
        f'<Relationship Id="{part_type}" Type="{OFFICE_SCHEMA}/relationships/{part_type}" '
        f'Target="{target}"/>'
        for part_type, target in targets.items()
    )
    namespace = f"{SCHEMA_ROOT}/package/2006/relationships"
    return f'<Relationships xmlns="{namespace}">{elements}</Relationships>'


def build_package(main_part, parts):
    """`parts` maps each name to its content type and its XML."""
    prefix = "application/vnd.openxmlformats"
    types = f'<Default Extension="rels" ContentType="{prefix}-package.relationships+xml"/>'
    for name, (part_type, _) in parts.items():
        if part_type:
            content_type = f"{prefix}-officedocument.{part_type}+xml"
            types += f'<Override PartName="/{name}" ContentType="{content_type}"/>'
    content_types = f'<Types xmlns="{SCHEMA_ROOT}/package/2006/content-types">{types}</Types>'
    contents = {name: content for name, (_, content) in parts.items()}
    return build_zip(
        {
            "[Content_Types].xml": content_types,
            "_rels/.rels": build_relationships(officeDocument=main_part),
            **contents,
        }
    )


def build_text_run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def build_docx(paragraph, **extra_parts):
    """`extra_parts` maps a part name, such as `comments`, to its XML content."""
    body = f"<w:document {WORD_NAMESPACES}><w:body><w:p>{paragraph}</w:p></w:body></w:document>"
    parts = {
        "word/document.xml": ("wordprocessingml.document.main", body),
        "word/_rels/document.xml.rels": (
            "",
            build_relationships(**{name: f"{name}.xml" for name in extra_parts}),
        ),
    }
    for name, content in extra_parts.items():
        xml = f"<w:{name} {WORD_NAMESPACES}>{content}</w:{name}>"
        parts[f"word/{name}.xml"] = (f"wordprocessingml.{name}", xml)
    return build_package("word/document.xml", parts)


def build_pptx(paragraph):
    shape_properties = (
        '<p:nvSpPr><p:cNvPr id="2" name="Text"/><p:cNvSpPr/><p:nvPr/></p:nvSpPr><p:spPr/>'
    )
    shape = f"<p:sp>{shape_properties}<p:txBody><a:bodyPr/><a:p>{paragraph}</a:p></p:txBody></p:sp>"
    slide = f"<p:sld {SLIDE_NAMESPACES}><p:cSld><p:spTree>{shape}</p:spTree></p:cSld></p:sld>"
    id_list = '<p:sldIdLst><p:sldId id="256" r:id="slide"/></p:sldIdLst>'
    parts = {
        "ppt/presentation.xml": (
            "presentationml.presentation.main",
            f"<p:presentation {SLIDE_NAMESPACES} {RELATIONSHIP_NAMESPACE}>"
            f"{id_list}</p:presentation>",
        ),
        "ppt/_rels/presentation.xml.rels": ("", build_relationships(slide="slides/slide1.xml")),
        "ppt/slides/slide1.xml": ("presentationml.slide", slide),
    }
    return build_package("ppt/presentation.xml", parts)


def build_xlsx(*rows, hidden=0, comment="", merged=""):
    """`hidden` is the number of a row to hide, and `comment` is attached to cell A1."""
    table = ""
    for number, cells in enumerate(rows, 1):
        table += f'<row r="{number}" hidden="{int(number == hidden)}">'
        for column, cell in zip("ABCDEF", cells, strict=False):
            if cell:
                table += f'<c r="{column}{number}" t="inlineStr"><is><t>{cell}</t></is></c>'
        table += "</row>"
    merges = f'<mergeCells><mergeCell ref="{merged}"/></mergeCells>' if merged else ""
    id_list = '<sheets><sheet name="Stock" sheetId="1" r:id="worksheet"/></sheets>'
    comment_element = f'<comment ref="A1" authorId="0"><text><t>{comment}</t></text></comment>'
    parts = {
        "xl/workbook.xml": (
            "spreadsheetml.sheet.main",
            f"<workbook {SHEET_NAMESPACE} {RELATIONSHIP_NAMESPACE}>{id_list}</workbook>",
        ),
        "xl/_rels/workbook.xml.rels": ("", build_relationships(worksheet="worksheets/sheet1.xml")),
        "xl/worksheets/sheet1.xml": (
            "spreadsheetml.worksheet",
            f"<worksheet {SHEET_NAMESPACE}><sheetData>{table}</sheetData>{merges}</worksheet>",
        ),
    }
    if comment:
        elements = (
            f"<authors><author>A</author></authors><commentList>{comment_element}</commentList>"
        )
        parts["xl/worksheets/_rels/sheet1.xml.rels"] = (
            "",
            build_relationships(comments="../comments1.xml"),
        )
        parts["xl/comments1.xml"] = (
            "spreadsheetml.comments",
            f"<comments {SHEET_NAMESPACE}>{elements}</comments>",
        )
    return build_package("xl/workbook.xml", parts)


def build_number_sheet(value, number_format):
    """Return a workbook whose only cell shows `value` in `number_format`."""
    with zipfile.ZipFile(io.BytesIO(build_xlsx())) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    row = f'<row r="1"><c r="A1" s="1"><v>{value}</v></c></row>'
    parts[sheet] = parts[sheet].replace("<sheetData>", f"<sheetData>{row}")
    parts["xl/_rels/workbook.xml.rels"] = build_relationships(
        worksheet="worksheets/sheet1.xml", styles="styles.xml"
    )
    parts["xl/styles.xml"] = (
        f'<styleSheet {SHEET_NAMESPACE}><numFmts><numFmt numFmtId="164" '
        f'formatCode="{number_format}"/></numFmts>'
        '<cellXfs><xf numFmtId="0"/><xf numFmtId="164"/></cellXfs></styleSheet>'
    )
    return build_zip(parts)


def build_epub(body):
    root = '<rootfile full-path="book.opf" media-type="application/oebps-package+xml"/>'
    item = '<item id="one" href="one.xhtml" media-type="application/xhtml+xml"/>'
    return build_zip(
        {
            "mimetype": "application/epub+zip",
            "META-INF/container.xml": (
                '<container version="1.0" xmlns="urn:oasis:names:tc:opendocument:xmlns:container">'
                f"<rootfiles>{root}</rootfiles></container>"
            ),
            "book.opf": (
                '<package xmlns="http://www.idpf.org/2007/opf" version="3.0"><metadata/>'
                f'<manifest>{item}</manifest><spine><itemref idref="one"/></spine></package>'
            ),
            "one.xhtml": (
                '<?xml version="1.0"?><html xmlns="http://www.w3.org/1999/xhtml">'
                f"<head><title/></head><body>{body}</body></html>"
            ),
        }
    )
