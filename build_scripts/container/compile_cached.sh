# CMake's compiler launcher: the recipe's ccache, else the image's, else the compiler alone.
for ccache in /inputs/ccache/ccache ccache; do
    if "$ccache" --version >/dev/null 2>&1; then
        exec "$ccache" "$@"
    fi
done
[ "$1" = --version ] || exec "$@"
