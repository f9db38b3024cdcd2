github-audit-stream-stopped:
  matching: {action: audit_log_streaming.destroy}
  non_matching:
    action: audit_log_streaming.update
    audit_log_stream_enabled: true
github-authentication-weakened:
  matching: {action: org.disable_two_factor_requirement}
  non_matching: {action: org.enable_two_factor_requirement}
github-protection-removed:
  matching: {action: protected_branch.destroy}
  non_matching: {action: protected_branch.create}
github-repository-made-public:
  matching: {action: repo.access, visibility: public}
  non_matching: {action: repo.access, visibility: private}
github-repository-transferred:
  matching: {action: repo.transfer_outgoing}
  non_matching: {action: repo.rename}
github-owner-added:
  matching: {action: org.update_member, permission: admin}
  non_matching: {action: org.add_member, permission: read}
github-application-approved:
  matching: {action: integration_installation.create}
  non_matching: {action: org.oauth_app_access_denied}
github-credential-created:
  matching: {action: public_key.create}
  non_matching: {action: public_key.delete}
github-repositories-copied:
  matching: {action: git.clone, repo: 'corp/r{index}'}
  non_matching: {action: git.push, repo: 'corp/r{index}'}
  count: 25
github-repositories-deleted:
  matching: {action: repo.destroy, repo: 'corp/r{index}'}
  non_matching: {action: repo.create, repo: 'corp/r{index}'}
  count: 5
github-accounts-deleted:
  matching: {action: org.remove_member, user: 'u{index}'}
  non_matching: {action: team.add_member, user: 'u{index}'}
  count: 10
github-accounts-created:
  matching: {action: org.invite_member, user: 'u{index}'}
  non_matching: {action: team.add_member, user: 'u{index}'}
  count: 10
