#include "cli/findings.h"

#include "launch/host_launch.h"

namespace lanewise::cli {

void addFindings(const std::vector<Finding>& findings, Report& report) {
  const Status verdict = verdictOn(findings);
  report.json["findings"] = nlohmann::ordered_json::array();
  for (const Finding& finding : findings) {
    report.json["findings"].push_back(jsonOf(finding));
    if (verdict) fmt::print(stderr, "{}\n", finding.text());
  }
  report.text += findings.empty() ? "sanitizer: clean\n"
                 : verdict        ? "sanitizer: warnings only\n"
                                  : "sanitizer: faults found\n";
  if (!verdict) report.error = verdict.error();
}

}  // namespace lanewise::cli
