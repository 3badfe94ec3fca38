"""A logger's CSV. `layout` finds the table, and `table` reads it with the help of the rest.

Each numeric column is a sensor, named by its heading. Its unit comes from the heading, from a row
or a column of units, or from cells such as `40 %`. Values keep their decimals. An empty cell, a
word such as `NA`, and HOBO's and Campbell's codes are counted, and not stored. A column of texts is
left out and named, unless `--text` asks for it. Any row may settle the order of a date's parts and
the decimal mark. Dates with points are day first.
"""
