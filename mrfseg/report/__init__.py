"""Results for people and scripts: JSON, terminal tables, spreadsheets and pages.

Functions return text or bytes, and read no files. jinja2, Pillow and rich are imported only by the
functions that use them, and the pipeline only for its types.
"""
