const { visit } = require("./browser.cjs");

visit(process.argv[2], ({ shows }) => shows("Health", "standbys = 1, which takes 2 hosts, and it runs on 1"));
