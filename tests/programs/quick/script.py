import hashlib
import json
import math
import os
import signal
import subprocess
import threading
import zlib

print(json.dumps({"power": 3**200 % 10**30, "gamma": math.gamma(4.5), "machine": os.uname().machine}))
print(hashlib.sha256(zlib.compress(bytes(range(256)) * 50)).hexdigest())
signal.signal(signal.SIGUSR1, lambda number, frame: print("signal", number))
signal.raise_signal(signal.SIGUSR1)
thread = threading.Thread(target=print, args=("from a thread",))
thread.start()
thread.join()
print(subprocess.run(["tr", "a-z", "A-Z"], input=b"child", capture_output=True, env={"LC_ALL": "C"}).stdout)
print("done")
