#include "view/html.h"

#include "util/text.h"

#include <stdarg.h>
#include <string.h>

static const char colours[] =
    ":root{color-scheme:light dark;--page:#f6f7f9;--card:#fff;--ink:#1b2028;--faint:#5c6675;"
    "--line:#dde1e7;--well:#eef0f4;--accent:#2f66c4}\n"
    ".c0{--c:#3a9d72}.c1{--c:#e6b93c}.c2{--c:#e0683c}.c3{--c:#3f7fd6}.c4{--c:#9467cf}"
    ".c5{--c:#4cc0d0}.c6{--c:#96653f}.c7{--c:#e584b4}.c8{--c:#b4bbc6}\n"
    "@media screen and (prefers-color-scheme:dark){\n"
    ":root{--page:#12151a;--card:#1b1f27;--ink:#e4e8ee;--faint:#98a2b1;--line:#303743;"
    "--well:#262c36;--accent:#7fadf5}\n"
    ".c3{--c:#5591e3}.c4{--c:#a67fdb}.c6{--c:#ad7c54}.c8{--c:#5d6675}}\n";

static const char layout[] =
    "*{box-sizing:border-box;print-color-adjust:exact}\n"
    "body{margin:0;background:var(--page);color:var(--ink);"
    "font:15px/1.5 system-ui,sans-serif;overflow-wrap:break-word}\n"
    "main{max-width:960px;margin:auto;padding:36px 20px}\n"
    "header p{margin:0;color:var(--accent);font-weight:600}\n"
    "h1{margin:6px 0 0;font-size:24px;line-height:1.3;font-weight:600}\n"
    "h2{margin:32px 0 10px;font-size:17px}\n"
    "h3{margin:0;font-size:15px}\n"
    "h3 .faint{font-weight:400}\n"
    "h3 .number{float:right;margin-left:16px}\n"
    "p{margin:8px 0 0}\n"
    "footer{margin-top:32px}\n"
    "footer,.faint,dt,th{color:var(--faint)}\n"
    "footer,p.faint,th{font-size:13px}\n"
    ".card,.note{margin:10px 0 0;padding:16px 20px;background:var(--card);"
    "border:1px solid var(--line);border-radius:8px;break-inside:avoid;overflow-x:auto}\n"
    ".card>:first-child{margin-top:0}\n"
    ".note{padding:10px 17px;border-left:4px solid var(--accent)}\n"
    "pre,.path{font:13px/1.5 ui-monospace,monospace;white-space:pre-wrap;overflow-wrap:anywhere}\n"
    "pre{margin:10px 0 0;padding:9px 12px;background:var(--well);border-radius:6px;"
    "user-select:all}\n"
    "dl{display:grid;grid-template-columns:max-content minmax(0,1fr);gap:4px 24px;margin:0;"
    "align-items:baseline}\n"
    "@media (min-width:760px){dl{grid-template-columns:repeat(2,max-content minmax(0,1fr))}}\n"
    "dd{margin:0}.wide{grid-column:2/-1}\n"
    "table{width:100%;margin-top:12px;border-collapse:collapse}\n"
    "th{font-weight:400;text-align:left}\n"
    "th,td{padding:5px 0 5px 16px}\n"
    "th:first-child,td:first-child{padding-left:0}\n"
    "td{border-top:1px solid var(--line)}\n"
    "td.path{min-width:12ch}\n"
    "td .bar{height:10px;margin:0;min-width:120px;border-radius:2px;background:none}\n"
    ".number{text-align:right;white-space:nowrap;font-variant-numeric:tabular-nums}\n"
    ".bar{display:flex;height:28px;margin:4px 0 10px;border-radius:5px;overflow:hidden;"
    "background:var(--well)}\n"
    ".bar span,.key{background:var(--c)}\n"
    ".key{display:inline-block;width:10px;height:10px;margin-right:7px;border-radius:2px}\n"
    ".dash{display:inline-block;width:18px;margin:0 7px 4px 0;border-top:1px dashed var(--faint)}\n"
    ".half{width:50%}td.number{width:9ch}\n"
    ".tiles{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(340px,100%),1fr));"
    "gap:0 10px}\n"
    "svg{display:block;width:100%;margin-top:8px;overflow:visible}\n"
    "p+h3{margin-top:14px}\n"
    "svg path,svg rect{fill:var(--c)}\n"
    "svg text{fill:var(--faint);font-size:12px}\n"
    ".middle{text-anchor:middle}.end{text-anchor:end}\n"
    ".grid{stroke:var(--line)}.limit{stroke:var(--faint);stroke-dasharray:4 4}\n";

void html_begin(FILE *out, const char *title, const char *heading)
{
    /* The policy is a second guard: nothing would run or load even if some text got out. */
    fputs("<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
          "<meta http-equiv=\"Content-Security-Policy\" "
          "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
          "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n",
          out);
    html_put(out, "<title>%s</title>\n", title);
    fprintf(out, "<style>\n%s%s</style>\n</head>\n<body>\n<main>\n", colours, layout);
    html_put(out, "<header><p>%s</p><h1>%s</h1></header>\n", title, heading);
}

void html_end(FILE *out)
{
    fputs("<footer>Made by hither " HITHER_VERSION ".</footer>\n</main>\n</body>\n</html>\n", out);
}

static void put_text(FILE *out, const char *text)
{
    static const char special[] = "&<>\"'";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&#39;"};
    while (*text) {
        struct glyph glyph = glyph_at(text);
        const char *found = strchr(special, *text);
        fputs(found ? entities[found - special] : glyph.text, out);
        text += glyph.taken;
    }
}

void html_put(FILE *out, const char *markup, ...)
{
    va_list arguments;
    va_start(arguments, markup);
    for (const char *slot; (slot = strstr(markup, "%s")); markup = slot + 2) {
        fwrite(markup, 1, (size_t)(slot - markup), out);
        put_text(out, va_arg(arguments, const char *));
    }
    va_end(arguments);
    fputs(markup, out);
}
