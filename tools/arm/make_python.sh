#!/bin/bash
# Unpacks Debian 12's Python for an Arm board into FOLDER, with NumPy, cffi, pytest and the peers.
# FOLDER/python then runs it under QEMU, on the core that $QEMU_CPU names. Needs no root or binfmt.
#
# Usage: make_python.sh aarch64|armv7 FOLDER PIP
set -euo pipefail
target=$1 pip=$3
mkdir -p "$2"
folder=$(realpath "$2")
root=$folder/root

debs=(python3.11 libstdc++6)
wheels=(pytest flatbuffers tqdm)
if [ "$target" = aarch64 ]; then
  architecture=arm64 qemu=qemu-aarch64 machine=aarch64
  wheels+=('numpy<2' cffi ml_dtypes)
  peers=(tflite-runtime ai-edge-litert onnxruntime)
else
  architecture=armhf qemu=qemu-arm machine=armv7l
  debs+=(python3-numpy python3-cffi-backend) # PyPI has no armv7 wheels of these
  peers=(tflite-runtime)
fi

mkdir -p "$folder"/apt/{lists,archives}/partial "$root/proc"
: >"$folder/apt/status"
apt=(apt-get -qq -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture"
  -o "Dir::State=$folder/apt" -o "Dir::State::status=$folder/apt/status" -o "Dir::Cache=$folder/apt"
  -o APT::Sandbox::User="$(id -un)")
"${apt[@]}" update
"${apt[@]}" install --yes --download-only --no-install-recommends "${debs[@]}"
for deb in "$folder"/apt/archives/*.deb; do dpkg -x "$deb" "$root"; done
rm -r "$folder/apt"
find "$root" -type l -lname '/*' | while read -r link; do ln -sfnr "$root$(readlink "$link")" "$link"; done

# LiteRT and ONNX Runtime parse this file, and crash on a PC's.
for core in $(seq 0 $(($(nproc --all) - 1))); do
  printf 'processor\t: %d\nFeatures\t: fp asimd half thumb vfp neon vfpv3 vfpv4 idiva\n' "$core"
  printf 'CPU implementer\t: 0x41\nCPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: 0xd03\nCPU revision\t: 4\n\n'
done >"$root/proc/cpuinfo"

install=("$pip" install --quiet --upgrade --target "$folder/site" --python-version 3.11 --only-binary=:all:)
for glibc in _2_34 _2_28 _2_27 2014; do install+=(--platform "manylinux${glibc}_$machine"); done
"${install[@]}" "${wheels[@]}"
"${install[@]}" --no-deps "${peers[@]}" backports.strenum typing_extensions

cat >"$folder/python" <<WRAPPER
#!/bin/sh
lib=\$(echo "$root"/usr/lib/*-linux-gnu*)
exec $qemu -L "$root" -0 "$folder/python" -E PYTHONHOME="$root/usr" \\
  -E PYTHONPATH="$folder/installed:$folder/site" -E LD_LIBRARY_PATH="\$lib/blas:\$lib/lapack" \\
  "$root/usr/bin/python3.11" "\$@"
WRAPPER
chmod +x "$folder/python"
