"""One sheet of rows in each format. `hidden` has line numbers, and a text such as #N/A becomes an error cell."""

import io
import zipfile

import xlwt
from openpyxl import Workbook


def is_error(value):
    return str(value).startswith("#")


def xlsx(rows, hidden=()):
    sheet = (book := Workbook()).active
    for line, row in enumerate(rows, 1):
        sheet.append(row)
        sheet.row_dimensions[line].hidden = line in hidden
    book.save(out := io.BytesIO())
    return out.getvalue()


def xls(rows, hidden=()):
    sheet = (book := xlwt.Workbook()).add_sheet("A")
    for line, row in enumerate(rows):
        sheet.row(line).hidden = line + 1 in hidden
        for column, value in enumerate(row):
            if is_error(value):
                sheet.row(line).set_cell_error(column, "#N/A!" if value == "#N/A" else value)
            else:
                sheet.write(line, column, value)
    book.save(out := io.BytesIO())
    return out.getvalue()


def ods(rows, hidden=(), repeated=1):
    def element(name, repeats, content, more=""):
        return f'<table:table-{name} table:number-{repeats}-repeated="{repeated}" {more}>{content}</table:table-{name}>'

    def cell(value):
        # As LibreOffice writes it.
        error = 'table:formula="of:=NA()" office:string-value="" calcext:value-type="error"' if is_error(value) else ""
        kind = f'"float" office:value="{value}"' if isinstance(value, int | float) else f'"string" {error}'
        return element("cell", "columns", f"<text:p>{value}</text:p>", f"office:value-type={kind}")

    body = "".join(
        element("row", "rows", "".join(map(cell, row)), 'table:visibility="filter"' * (line in hidden))
        for line, row in enumerate(rows, 1)
    )
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    spaces += ' xmlns:calcext="urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0"'
    content = f'<office:document-content {spaces}><office:body><office:spreadsheet><table:table table:name="A">{body}'
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml", f"{content}</table:table></office:spreadsheet></office:body></office:document-content>"
        )
    return out.getvalue()
