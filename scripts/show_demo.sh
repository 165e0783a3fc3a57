#!/bin/sh
# Takes a t2t command and a demo run, and translates sentences of the demo's test set with them.
set -eu
sources='The young horses see the black horses.
The young king loves the old dogs.
Today the beautiful girl needs a big man while the small king helps the small dogs.
A red teacher follows a young horse although the young birds help forty-one strange horses.'
translations=$(echo "$sources" | "$1" translate "$2")
for line in 1 2 3 4; do
    echo
    for text in "$sources" "$translations"; do
        printf '%s\n' "$text" | sed -n "${line}s/^/  /p"
    done
done
echo
