# `make setup` installs what building and testing need on Debian 12.
