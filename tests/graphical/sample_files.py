"""One small network in each format, and the readers by file name."""

import numpy as np

from statblitz import graphical

READERS = {
    "bif": graphical.read_bif,
    "xml": graphical.read_xmlbif,
    "bifxml": graphical.read_xmlbif,
    "net": graphical.read_net,
    "uai": graphical.read_uai,
    "evid": graphical.read_uai_evidence,
}
BIF = """network "lawn" {
}
variable rain { type discrete [ 2 ] { yes, no }; }
variable grass {
  type discrete [ 3 ] { wet, damp, dry };
}
probability ( rain ) { table 0.2, 0.8; }
probability ( grass | rain ) {
  (no) 0.1, 0.2, 0.7;
  (yes) 0.6, 0.3, 0.1;
}
"""
NET = """net { node_size = (80 40); }
node rain { states = ("yes" "no"); }
node grass { label = "100% {grass};"; states = ("wet" "damp" "dry"); }
potential (rain) { data = (20 80); }
potential (grass | rain) {
  data = ((6 3 1)  % rain = yes
          (1 2 7));
}
"""
XML = """<?xml version="1.0"?>
<BIF VERSION="0.3"><NETWORK><NAME>lawn</NAME>
<VARIABLE TYPE="nature"><NAME>rain</NAME><OUTCOME>yes</OUTCOME><OUTCOME>no</OUTCOME></VARIABLE>
<VARIABLE><NAME>grass</NAME><OUTCOME>wet</OUTCOME><OUTCOME>damp</OUTCOME><OUTCOME>dry</OUTCOME></VARIABLE>
<DEFINITION><FOR>rain</FOR><TABLE>0.2 0.8</TABLE></DEFINITION>
<DEFINITION><FOR>grass</FOR><GIVEN>rain</GIVEN>
<TABLE>0.6 0.3 0.1 0.1 0.2 0.7</TABLE></DEFINITION>
</NETWORK></BIF>
"""
UAI = "BAYES\n2\n2 3\n2\n1 0\n2 0 1\n2\n0.2 0.8\n6\n0.6 0.3 0.1\n0.1 0.2 0.7\n"
SAMPLES = {"bif": BIF, "net": NET, "xml": XML, "uai": UAI, "evid": "2\n0 1\n1 2\n"}
# In pyAgrum's layout: c is 1 with probability a / 2 + b / 10.
AGRUM_BAYES = (
    "BAYES\n3\n2 3 2 \n3\n1 0   # a\n1 1   # b\n3 0 1 2   # c\n\n\n2\n  0.9 0.1 \n\n3\n  0.2 0.3 0.5 \n\n"
    "12\n  1 0 \n  0.5 0.5 \n  0.9 0.1 \n  0.4 0.6 \n  0.8 0.2 \n  0.3 0.7 \n"
)
CLASS = "class lawn {\n inputs = (); outputs = ();\n" + NET.partition("\n")[2] + 'HR_Desc = "}";\n} % lawn\n'
#: The joint distribution of rain and grass.
LAWN = np.array([[0.12, 0.06, 0.02], [0.08, 0.16, 0.56]])
