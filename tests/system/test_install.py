"""What `cmake --install` gives is enough to run a broker and to build a plugin for it."""
import shutil
import subprocess
import tempfile
from pathlib import Path

import harness

PLUGIN = Path(__file__).resolve().parents[2] / "examples" / "plugin"


class Install(harness.TestCase):
    def cmake(self, *arguments):
        run = subprocess.run(["cmake", *arguments], text=True, capture_output=True)
        self.assertEqual(run.returncode, 0, run.stdout + run.stderr)

    def test_installed_broker_runs_a_plugin_built_out_of_tree(self):
        folder = Path(tempfile.mkdtemp(prefix="weir-install-"))
        self.addCleanup(shutil.rmtree, folder)
        prefix, source, build = folder / "prefix", folder / "source", folder / "build"
        self.cmake("--install", Path(harness.program("weir")).parents[1], "--prefix", prefix)
        shutil.copytree(PLUGIN, source)
        self.cmake("-S", source, "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
        self.cmake("--build", build)

        plugin = {"path": str(build / "unpack.so"),
                  "settings": {"layout": "temp:i16/100 humidity:u8"}}
        weir = self.weir({"diverts": [{"name": "radio", "from": "raw/+", "to": "site/{1}",
                                       "transform": [{"plugin": plugin}]}]}, start=False)
        weir.command[0] = prefix / "bin" / "weir"
        client = weir.start().connect()
        client.subscribe("site/#")
        client.publish("raw/shed", bytes.fromhex("086637"))
        message = client.message()
        self.assertEqual((message.topic, message.payload),
                         ("site/shed", b'{"temp":21.5,"humidity":55}'))


if __name__ == "__main__":
    harness.main()
