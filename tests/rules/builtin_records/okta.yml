okta-log-stream-stopped:
  matching: {eventType: system.log_stream.lifecycle.deactivate}
  non_matching: {eventType: system.log_stream.lifecycle.activate}
okta-policy-removed:
  matching: {eventType: policy.lifecycle.deactivate}
  non_matching: {eventType: policy.lifecycle.create}
okta-mfa-reset:
  matching:
    eventType: user.mfa.factor.reset_all
    target:
      - {type: User, alternateId: bob@corp.example}
  non_matching:
    eventType: user.mfa.factor.deactivate
    target:
      - {type: User, alternateId: '{user}'}
okta-super-administrator-granted:
  matching:
    eventType: user.account.privilege.grant
    debugContext:
      debugData: {privilegeGranted: Super administrator}
  non_matching:
    eventType: user.account.privilege.grant
    debugContext:
      debugData: {privilegeGranted: Help Desk administrator}
okta-administrator-granted:
  matching:
    eventType: user.account.privilege.grant
    debugContext:
      debugData: {privilegeGranted: Application administrator}
  non_matching:
    eventType: user.account.privilege.grant
    debugContext:
      debugData: {privilegeGranted: Report administrator}
okta-credential-created:
  matching: {eventType: system.api_token.create}
  non_matching: {eventType: system.api_token.revoke}
okta-api-scope-consented:
  matching: {eventType: app.oauth2.admin.consent.grant}
  non_matching: {eventType: app.oauth2.as.consent.grant}
okta-identity-provider-added:
  matching: {eventType: system.idp.lifecycle.create}
  non_matching: {eventType: system.idp.lifecycle.deactivate}
okta-session-impersonated:
  matching: {eventType: user.session.impersonation.initiate}
  non_matching: {eventType: user.session.impersonation.end}
okta-suspicious-activity-reported:
  matching: {eventType: user.account.report_suspicious_activity_by_enduser}
  non_matching: {eventType: user.account.update_profile}
okta-mfa-fatigue:
  matching: {eventType: user.mfa.okta_verify.deny_push}
  non_matching: {eventType: user.mfa.factor.activate}
  count: 5
okta-accounts-deleted:
  matching:
    eventType: user.lifecycle.deactivate
    target:
      - {type: User, alternateId: 'u{index}@corp.example'}
  non_matching:
    eventType: user.lifecycle.activate
    target:
      - {type: User, alternateId: 'u{index}@corp.example'}
  count: 10
okta-accounts-created:
  matching:
    eventType: user.lifecycle.create
    target:
      - {type: User, alternateId: 'u{index}@corp.example'}
  non_matching:
    eventType: user.lifecycle.activate
    target:
      - {type: User, alternateId: 'u{index}@corp.example'}
  count: 10
