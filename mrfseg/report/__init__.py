"""Results for people and scripts: JSON, terminal tables, spreadsheets and pages.

Functions return text or bytes, and callers write them. jinja2, Pillow and rich are imported only
by the functions that use them.
"""

from mrfseg.report.group import SubjectFiles, group_page, summary_rows
from mrfseg.report.palette import VIEWERS, colour_table
from mrfseg.report.pictures import thumbnail
from mrfseg.report.records import record
from mrfseg.report.subject import page
from mrfseg.report.terminal import print_scores, print_summary
from mrfseg.report.text import tsv

__all__ = [
    "VIEWERS",
    "SubjectFiles",
    "colour_table",
    "group_page",
    "page",
    "print_scores",
    "print_summary",
    "record",
    "summary_rows",
    "thumbnail",
    "tsv",
]
