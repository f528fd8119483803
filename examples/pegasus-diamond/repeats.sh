#!/bin/sh
sort "$1" | uniq -d > "$2"
