"""From files and tables to blocks of encoded rows."""
