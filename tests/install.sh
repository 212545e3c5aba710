#!/usr/bin/env bash
# Installs the wheel, the sdist or the git URL of HEAD into a clean environment, and makes a first dataset with it.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
"${PYTHON:-python3.11}" -m venv tools
tools/bin/pip install --quiet --constraint "$root/constraints.txt" build
git clone --quiet "$root" clone
tools/bin/python -m build --outdir dist clone >/dev/null
cp -r clone/configs/data/shapes .
rm -rf clone

for kind in "${@:-wheel}"; do
    case $kind in
        wheel) package=$(echo dist/*.whl) ;;
        sdist) package=$(echo dist/*.tar.gz) ;;
        git) package="git+file://$root" ;;
    esac
    "${PYTHON:-python3.11}" -m venv "$kind"
    "$kind/bin/pip" install --quiet --no-compile --constraint "$root/constraints.txt" "$package"
    "$kind/bin/shardwright" init shapes --output "$kind.yaml"
    "$kind/bin/shardwright" build "$kind.yaml" --full
    "$kind/bin/shardwright" validate out/shapes
    test -f "$(sed -n 's/.*$schema=//p' "$kind.yaml")"
    rm -rf "$kind"
done
