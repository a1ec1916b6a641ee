# The web client, built into $(WEB) and embedded in the executable.
WEB := build/web
