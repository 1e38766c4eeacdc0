// Reads a command line, and prints help.
#include <format>
#include <iostream>

#include <boost/algorithm/string.hpp>
#include <boost/program_options.hpp>

#include <swaflow/apps/command.hpp>
#include <swaflow/apps/edition.hpp>
#include <swaflow/apps/runner.hpp>
#include <swaflow/core/outputs.hpp>
#include <swaflow/core/url.hpp>

namespace swaflow::app {
namespace {

namespace po = boost::program_options;

std::vector<Option> options_of(const Command& command) {
  std::vector<Option> options = command.options;
  if (command.graph) std::ranges::copy(run_options(), std::back_inserter(options));
  options.push_back({"help", "", "Show this."});
  return options;
}

void print_overview() {
  std::cout << "swaflow trains, evaluates and runs facial expression models, on graphs that you can rewire.\n\n"
            << "Usage: swaflow COMMAND ...\n\n";
  for (const Command& command : commands()) std::cout << std::format("  {:<14}{}\n", command.name, command.summary);
  std::cout << "\nStart with 'swaflow demo'. 'swaflow COMMAND --help' has options and examples.\n";
}

void print_help(const Command& command) {
  std::cout << command.summary << "\n\nUsage: swaflow " << command.name << " " << command.words << " [OPTIONS]\n\n";
  for (const Option& option : options_of(command)) {
    const std::string usage = cat("--", option.name, " ", option.value);
    std::cout << std::format("  {:<30}{}{}\n", usage, usage.size() > 28 ? "\n" + std::string(32, ' ') : "",
                             option.help);
  }
  if (!command.examples.empty()) std::cout << "\nExamples:\n";
  for (const std::string& example : command.examples) std::cout << "  swaflow " << example << "\n";
}

/// Takes the command's name off the line.
const Command& take_command(std::vector<std::string>& line) {
  std::vector<std::string> names;
  for (const Command& command : commands()) {
    const auto length = std::min<std::ptrdiff_t>(std::ranges::count(command.name, ' ') + 1, std::ssize(line));
    if (join({line.begin(), line.begin() + length}, " ") == command.name) {
      if (!command.graph && !command.run) throw needs_full_build(command.name);
      line.erase(line.begin(), line.begin() + length);
      return command;
    }
    names.push_back(command.name);
  }
  const auto in_group = [&](const std::string& name) { return name.starts_with(line.front() + " "); };
  if (std::ranges::any_of(names, in_group)) {
    std::erase_if(names, std::not_fn(in_group));
    throw UsageError("'", line.front(), "' needs another word. Choose from: ", join(names), ".");
  }
  throw UsageError("there is no command '", line.front(), "'.", suggestion(line.front(), names),
                   " See 'swaflow --help'.");
}

void check_words(const Command& command, const std::vector<std::string>& given) {
  std::vector<std::string> wanted;
  if (!command.words.empty()) boost::split(wanted, command.words, boost::is_space());
  const std::string usage = cat("Usage: swaflow ", command.name, " ", command.words);
  if (given.size() < wanted.size() && !wanted[given.size()].starts_with('[')) {
    throw UsageError(wanted[given.size()], " is missing. ", usage);
  }
  if (given.size() > wanted.size() && command.words.find("...") == std::string::npos) {
    throw UsageError("'", given[wanted.size()], "' is one word too many. ", usage);
  }
}

Arguments parse(const Command& command, const std::vector<std::string>& line) {
  const std::vector<Option> options = options_of(command);
  po::options_description known;
  std::vector<std::string> names;
  for (const Option& option : options) {
    const std::string name = option.name == "help" ? "help,h" : option.name;
    if (option.value.empty()) {
      known.add_options()(name.c_str(), "");
    } else {
      known.add_options()(name.c_str(), po::value<std::string>());
    }
    names.push_back("--" + option.name);
  }
  Arguments arguments;
  try {
    // An abbreviation would break once another option began in the same way.
    const int style = po::command_line_style::unix_style & ~po::command_line_style::allow_guessing;
    for (const po::option& found : po::command_line_parser(line).options(known).style(style).run().options) {
      auto& values = found.position_key >= 0 ? arguments.words : arguments.options[found.string_key];
      values.push_back(found.value.empty() ? "true" : without_secrets(found.value.front()));
    }
  } catch (const po::unknown_option& error) {
    const std::string typed = error.get_option_name().substr(0, error.get_option_name().find('='));
    throw UsageError(command.name, " has no option '", typed, "'.", suggestion(typed, names), " See 'swaflow ",
                     command.name, " --help'.");
  } catch (const po::error& error) {
    throw UsageError(error.what(), ".");
  }
  for (const Option& option : options) {
    const auto values = arguments.all(option.name);
    if (values.size() > 1 && !option.value.ends_with("...")) throw UsageError("--", option.name, " is given twice.");
    if (values.size() == 1 && values.front().starts_with("--"))
      throw UsageError("--", option.name, " needs its ", option.value, ".");
  }
  if (!arguments.has("help")) check_words(command, arguments.words);
  return arguments;
}

GraphSpec graph_for(const Command& command, const Arguments& arguments) {
  GraphSpec spec = command.graph(command, arguments);
  for (const Option& option : run_options()) {
    if (!option.key.empty() && arguments.has(option.name)) spec.set(option.key, arguments.setting(option.name));
  }
  return spec;
}

}  // namespace

GraphSpec graph_of(std::vector<std::string> line) {
  const Command& command = take_command(line);
  if (!command.graph) throw UsageError("'", command.name, "' runs no graph.");
  const Arguments arguments = parse(command, line);
  if (arguments.has("help")) throw UsageError("see 'swaflow ", command.name, " --help'.");
  load_plugins(arguments);
  return graph_for(command, arguments);
}

void run(std::vector<std::string> line) {
  if (line.size() > 1 && line.front() == "help") {
    line.erase(line.begin());
    line.emplace_back("--help");
  }
  if (line.empty() || line.front() == "--help" || line.front() == "-h" || line.front() == "help")
    return print_overview();
  if (line.front() == "--version") return write_output("-", "swaflow " SWAFLOW_VERSION "\n");

  const Command& command = take_command(line);
  // What follows such a command is another command line, with that one's options.
  if (command.words.starts_with("COMMAND") && !line.empty() && !line.front().starts_with('-'))
    return command.run({line, {}});
  const Arguments arguments = parse(command, line);
  if (arguments.has("help")) return print_help(command);
  load_plugins(arguments);
  if (!command.graph) return command.run(arguments);
  run_graph(graph_for(command, arguments), arguments, command.closing);
}

}  // namespace swaflow::app
